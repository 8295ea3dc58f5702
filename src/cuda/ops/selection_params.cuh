// Arguments of the kernels for TopK, Unique and NMS, shared with the host.
#pragma once

#include "cuda/codegen/params.cuh"
#include "ops/formulas/ranking.h"

namespace ingot::cuda {

struct TopKParams {
  const void* input;
  void* values;
  int64_t* indices;
  /// For `k` entries of each row.
  formulas::Ranked* room;
  /// For `k` entries of each part of each row, if rows have several parts.
  formulas::Ranked* winners;
  int rows;
  int length;
  int k;
  int parts;
};

struct UniqueParams {
  const void* input;
  formulas::Ranked* entries;
  void* values;
  int64_t* firsts;
  int64_t* inverse;
  int64_t* counts;
  int64_t* total;
  int length;
};

struct NmsParams {
  formulas::Detections found;
  /// For each lane: room for all its boxes, which ends up starting with those that it keeps.
  formulas::Ranked* room;
  int* kept_counts;
  int64_t* rows;
  int64_t* row_count;
};

}  // namespace ingot::cuda
