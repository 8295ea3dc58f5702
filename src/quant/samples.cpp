#include "quant/samples.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "data/input_types.h"
#include "ops/node_builder.h"

namespace ingot::quant {
namespace {

/// A copy of one position along the first axis, with or without that axis.
Tensor row_of(const Tensor& tensor, int64_t row, bool keeps_axis) {
  Tensor part = rows_of(tensor, row, 1);
  return keeps_axis ? part : part.reshaped(Ints(part.shape().begin() + 1, part.shape().end()));
}

int64_t batch_rows_of(const Graph& graph, const std::vector<SymbolRange>& ranges) {
  const std::vector<Value*>& inputs = graph.inputs();
  if (inputs.empty() || inputs[0]->shape.empty()) return 0;
  const Dim first = inputs[0]->shape[0];
  const auto starts_alike = [&](const Value* value) {
    return value->rank() > 1 && value->shape[0] == first;
  };
  if (!std::ranges::all_of(inputs, starts_alike)) return 0;
  if (first.is_static()) return first.value();
  if (std::ranges::none_of(graph.outputs(), starts_alike, &Graph::Output::value)) return 0;
  return std::max<int64_t>(ranges[first.as_symbol().value()].min, 1);
}

void check_finite(const Tensor& tensor, const std::string& name) {
  if (!is_floating(tensor.type())) return;
  const Tensor reals = converted(tensor, DataType::float32);
  const std::span values(reals.data<float>(), reals.element_count());
  if (std::ranges::any_of(values, [](float x) { return std::isnan(x); })) {
    fail("input {} holds NaN", in_quotes(name));
  }
}

}  // namespace

Inputs views_of(const Sample& sample) {
  Inputs views;
  for (const auto& [name, tensor] : sample) views.emplace(name, tensor.view());
  return views;
}

Tensor rows_of(const Tensor& tensor, int64_t first, int64_t count) {
  Ints shape = tensor.shape();
  shape[0] = count;
  Tensor part(tensor.type(), shape);
  const size_t row_bytes = part.byte_count() / count;
  std::copy_n(tensor.data<char>() + first * row_bytes, part.byte_count(), part.data<char>());
  return part;
}

SampleStore::SampleStore(const Graph& graph, const std::vector<SymbolRange>& ranges,
                         BatchTest is_batch)
    : graph_(graph), is_batch_(std::move(is_batch)), batch_rows_(batch_rows_of(graph, ranges)) {
  for (const Value* input : graph.inputs()) {
    TensorInfo& info = inputs_.emplace_back(TensorInfo{input->name, input->type});
    for (const Dim& size : input->shape) {
      const auto symbol = size.as_symbol();
      info.shape.push_back(symbol ? -1 : size.value());
      info.dimension_names.push_back(symbol ? to_string(size) : "");
      info.min_shape.push_back(symbol ? ranges[*symbol].min : size.value());
      info.max_shape.push_back(symbol ? ranges[*symbol].max : size.value());
      info.typical_shape.push_back(symbol ? ranges[*symbol].opt : size.value());
    }
  }
}

void SampleStore::add(const Sample& given, const std::string& subject) {
  try {
    add_all(in_order(given));
  } catch (const Error& error) {
    fail("calibration {}: {}", subject, error.what());
  }
}

SampleStore::Tensors SampleStore::in_order(const Sample& given) const {
  if (inputs_.size() == 1 && given.size() == 1 && given.contains("")) return {given.at("")};
  for (const auto& [name, tensor] : given) {
    if (std::ranges::count(inputs_, name, &TensorInfo::name) > 0) continue;
    fail("it has {}, but the model's inputs are {}",
         name.empty() ? "an array without a name" : "an array called " + in_quotes(name),
         quoted_names(inputs_, &TensorInfo::name));
  }
  Tensors tensors;
  for (const TensorInfo& input : inputs_) {
    if (!given.contains(input.name)) fail("it lacks the input {}", in_quotes(input.name));
    tensors.push_back(given.at(input.name));
  }
  return tensors;
}

void SampleStore::add_all(const Tensors& given) {
  if (given.empty()) fail("the model has no inputs");
  const auto extra_axes = [&](size_t i) {
    return std::ssize(given[i].shape()) - std::ssize(inputs_[i].shape);
  };
  const int64_t extra = extra_axes(0);
  for (size_t i = 0; i < given.size(); ++i) {
    const bool may_lack_axis = batch_rows_ > 0 && extra == -1;
    if (extra_axes(i) != extra || (extra != 0 && extra != 1 && !may_lack_axis)) {
      fail("input {} is {}, but the model takes {}", in_quotes(inputs_[i].name), given[i].shape(),
           graph_.inputs()[i]->shape);
    }
  }
  if (extra == 0) test_batch_axis(given);
  Tensors parts(given.size());
  if (extra == -1 || (extra == 0 && batch_rows_ == 0)) {
    for (size_t i = 0; i < given.size(); ++i) {
      Ints shape = given[i].shape();
      if (extra == -1) shape.insert(shape.begin(), 1);
      parts[i] = with_type_of(inputs_[i], given[i].reshaped(shape).clone());
    }
    return extra == -1 ? add_row(std::move(parts)) : add_whole(parts);
  }
  const int64_t count = given[0].shape()[0];
  for (size_t i = 0; i < given.size(); ++i) {
    if (given[i].shape()[0] == count) continue;
    fail("input {} has {} samples, but {} has {}", in_quotes(inputs_[0].name), count,
         in_quotes(inputs_[i].name), given[i].shape()[0]);
  }
  for (int64_t row = 0; row < count; ++row) {
    for (size_t i = 0; i < given.size(); ++i) {
      parts[i] = with_type_of(inputs_[i], row_of(given[i], row, extra == 0));
    }
    extra == 0 ? add_row(parts) : add_all(parts);
  }
}

void SampleStore::test_batch_axis(const Tensors& given) {
  if (!is_batch_ || batch_rows_ == 0) return;
  // Enough for a window along the axis to fit, and few enough for any batch to run.
  constexpr int64_t further_rows = 15;
  int64_t rows = std::min(batch_rows_ + further_rows, inputs_[0].max_shape[0]);
  for (const Tensor& tensor : given) rows = std::min(rows, tensor.shape()[0]);
  if (rows <= batch_rows_) return;
  Tensors leading;
  Sample sample;
  for (size_t i = 0; i < given.size(); ++i) {
    leading.push_back(with_type_of(inputs_[i], rows_of(given[i], 0, rows)));
    check_finite(leading.back(), inputs_[i].name);
    sample[inputs_[i].name] = leading.back();
  }
  check_shapes(leading);
  if (std::exchange(is_batch_, {})(sample, batch_rows_)) return;
  log(LogLevel::info, "the first axis is no batch, so calibration keeps each sample whole");
  if (!waiting_rows_.empty()) write_rows();
  batch_rows_ = 0;
}

void SampleStore::add_row(Tensors row) {
  if (!waiting_rows_.empty() &&
      !std::ranges::equal(row, waiting_rows_[0], {}, &Tensor::shape, &Tensor::shape)) {
    write_rows();
  }
  waiting_rows_.push_back(std::move(row));
  if (std::ssize(waiting_rows_) == batch_rows_) write_rows();
}

/// Rows are repeated to fill a batch, as zeros would shift the ranges.
void SampleStore::write_rows() {
  const std::vector<Tensors> rows = std::exchange(waiting_rows_, {});
  Tensors batch;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    Ints shape = rows[0][i].shape();
    shape[0] = batch_rows_;
    char* next = batch.emplace_back(inputs_[i].type, shape).data<char>();
    for (int64_t row = 0; row < batch_rows_; ++row) {
      const Tensor& source = rows[row % rows.size()][i];
      next = std::copy_n(source.data<char>(), source.byte_count(), next);
    }
  }
  add_whole(batch);
}

void SampleStore::finish() {
  try {
    if (!waiting_rows_.empty()) write_rows();
  } catch (const Error& error) {
    fail("the last calibration samples: {}", error.what());
  }
}

void SampleStore::check_shapes(const Tensors& tensors) const {
  SymbolValues symbols(graph_.input_symbol_count(), -1);
  for (size_t i = 0; i < tensors.size(); ++i) {
    const Shape& wanted = graph_.inputs()[i]->shape;
    for (size_t axis = 0; axis < wanted.size(); ++axis) {
      const int64_t size = tensors[i].shape()[axis];
      const auto symbol = wanted[axis].as_symbol();
      if (symbol && symbols[*symbol] < 0) symbols[*symbol] = size;
      if (size == wanted[axis].evaluate(symbols) && size >= inputs_[i].min_shape[axis] &&
          size <= inputs_[i].max_shape[axis]) {
        continue;
      }
      fail("input {} is {}, but the model takes {}{}", in_quotes(inputs_[i].name),
           tensors[i].shape(), wanted, symbol ? ", within its range of shapes" : "");
    }
  }
}

void SampleStore::add_whole(const Tensors& tensors) {
  check_shapes(tensors);
  Record record{file_size_, {}};
  for (size_t i = 0; i < tensors.size(); ++i) {
    check_finite(tensors[i], inputs_[i].name);
    const std::string_view bytes = bytes_of(tensors[i]);
    file_.write(file_size_, bytes);
    file_size_ += bytes.size();
    hasher_.add(to_string(record.shapes.emplace_back(tensors[i].shape())));
    hasher_.add(bytes);
  }
  records_.push_back(std::move(record));
}

std::vector<size_t> SampleStore::positions() const {
  std::vector<size_t> all(size());
  std::iota(all.begin(), all.end(), 0);
  return all;
}

Sample SampleStore::operator[](size_t index) const {
  Sample sample;
  uint64_t offset = records_[index].offset;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    Tensor tensor(inputs_[i].type, records_[index].shapes[i]);
    std::ranges::copy(file_.read(offset, tensor.byte_count()), tensor.data<char>());
    offset += tensor.byte_count();
    sample.emplace(inputs_[i].name, std::move(tensor));
  }
  return sample;
}

}  // namespace ingot::quant
