// Arguments of the kernels for `plan/schedule/bulk_work.h`, shared by the host and the kernels.
#pragma once

#include "ops/formulas/cells.h"
#include "ops/formulas/ranking.h"
#include "ops/formulas/resizing.h"
#include "ops/formulas/sampling.h"
#include "ops/formulas/scattering.h"

namespace ingot::cuda {

/// How a kernel says that an index is out of range.
struct Fault {
  int* flag;
  int code;

  INGOT_FORMULA void raise() const { *flag = code; }
};

struct ResizedSide {
  formulas::Tap<float>* taps;
  /// Negative for a side that stays as it is.
  int entry;
  int tap_count;
  int input;
  int output;
};

struct ResizeParams {
  const void* input;
  void* output;
  int64_t threads;
  int64_t channels;
  int64_t pixel_stride;
  ResizedSide y;
  ResizedSide x;
  formulas::ResizeRule rule;
};

struct SampleParams {
  const void* input;
  void* output;
  int64_t* places;
  int64_t threads;
  int64_t input_pixels;
  int64_t channels;
  formulas::SamplingArgs args;
  Fault fault;
};

struct TopKParams {
  const void* input;
  void* values;
  int64_t* indices;
  /// For `k` entries of each row.
  formulas::Ranked* room;
  int length;
  int k;
};

struct NmsParams {
  formulas::Detections found;
  /// For each lane: room for all its boxes, which ends up starting with those that it keeps.
  formulas::Ranked* room;
  int* kept_counts;
  int64_t* rows;
  int64_t* row_count;
};

struct RecurrentParams {
  formulas::Sequences run;
  int64_t step;
  /// Those that the step starts from may be null, for zeros.
  const float* old_state;
  const float* old_memory;
  float* new_state;
  float* reset_state;
  formulas::Cell cells[2];
  Fault fault;
};

/// The items of the batch that share one read of the weights.
constexpr int recurrent_items = 4;

}  // namespace ingot::cuda
