// The user's samples, checked and kept on disk, so that any number can be read many times.
#pragma once

#include "core/file.h"
#include "core/hash.h"
#include "graph/model.h"
#include "ingot/calibration.h"
#include "ingot/progress.h"

namespace ingot::quant {

using Sample = CalibrationOptions::Sample;

Inputs views_of(const Sample& sample);

/// A copy of some positions along the first axis.
Tensor rows_of(const Tensor& tensor, int64_t first, int64_t count);

class SampleStore {
 public:
  /// See `batch_test_for`.
  using BatchTest = std::function<bool(const Sample& sample, int64_t part_rows)>;

  SampleStore(const Graph& graph, const std::vector<SymbolRange>& ranges, BatchTest is_batch);

  /// Takes one sample, with or without its batch axis, or several along the first axis.
  /// `subject` names them in errors. Their elements need not be aligned.
  void add(const Sample& given, const std::string& subject);
  /// Takes one run's inputs as they are, in the graph's order.
  void add_whole(const std::vector<Tensor>& tensors);
  /// Completes the last batch, if the model has a least size of batch.
  void finish();

  const std::vector<TensorInfo>& inputs() const { return inputs_; }
  size_t size() const { return records_.size(); }
  /// Of all samples.
  std::vector<size_t> positions() const;
  Sample operator[](size_t index) const;
  /// Stands for all the samples.
  uint64_t checksum() const { return hasher_.finish(); }

 private:
  struct Record {
    uint64_t offset;
    std::vector<Ints> shapes;
  };
  /// In the order of the inputs.
  using Tensors = std::vector<Tensor>;

  Tensors in_order(const Sample& given) const;
  void add_all(const Tensors& given);
  /// Before the first sample is cut into rows.
  void test_batch_axis(const Tensors& given);
  void add_row(Tensors row);
  void write_rows();
  void check_shapes(const Tensors& tensors) const;

  const Graph& graph_;
  /// Empty once it has been asked.
  BatchTest is_batch_;
  std::vector<TensorInfo> inputs_;
  /// The rows in a run, or 0 if the first axis is no batch.
  int64_t batch_rows_ = 0;
  std::vector<Tensors> waiting_rows_;
  std::vector<Record> records_;
  File file_ = File::temporary();
  uint64_t file_size_ = 0;
  Hasher hasher_;
};

/// Adds the samples that the options name. Throws if there are none.
void read_samples(const CalibrationOptions& options, SampleStore& store,
                  const ProgressHandler& progress);

}  // namespace ingot::quant
