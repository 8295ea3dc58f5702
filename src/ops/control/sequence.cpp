#include "ops/control/sequence.h"

#include <algorithm>

#include "ops/tensor/concat.h"

namespace ingot {
namespace {

using Tensors = std::vector<Tensor>;

std::vector<Ints> read_shapes(const Tensor& table) {
  std::vector<Ints> shapes;
  for (int64_t index = 0; index < table.shape()[0]; ++index) {
    const int64_t* row = table.data<int64_t>() + index * shape_row_length;
    if (row[0] < 0 || row[0] >= shape_row_length) {
      fail("the sequence's table gives tensor {} the rank {}", index, row[0]);
    }
    const Ints& shape = shapes.emplace_back(row + 1, row + 1 + row[0]);
    if (std::ranges::any_of(shape, [](int64_t size) { return size < 0; })) {
      fail("the sequence's table gives tensor {} the shape {}", index, shape);
    }
  }
  return shapes;
}

/// The tensors of the sequence that the first two inputs hold, in place.
Tensors unpack(InputTensors inputs) {
  Tensor elements = inputs[0];
  Tensors tensors;
  int64_t used = 0;
  for (const Ints& shape : read_shapes(inputs[1])) {
    char* start = elements.data<char>() + used * element_bytes(elements.type());
    used = checked_add(used, product(shape));
    if (used > elements.element_count()) break;
    tensors.push_back(borrowed_tensor(elements.type(), shape, start));
  }
  if (used != elements.element_count()) {
    fail("the sequence has {} elements, which its shapes do not fit", elements.element_count());
  }
  return tensors;
}

void pack(const Tensors& tensors, OutputTensors outputs) {
  char* elements = outputs[0].data<char>();
  auto* rows = outputs[1].data<int64_t>();
  for (const Tensor& tensor : tensors) {
    elements = std::copy_n(tensor.data<char>(), tensor.byte_count(), elements);
    rows = std::ranges::copy(evaluate(shape_row(to_shape(tensor.shape()))), rows).out;
  }
}

/// `may_be_end` admits the place behind the last tensor.
size_t checked_position(const Tensor& given, size_t length, bool may_be_end = false) {
  const int64_t position = integer_at(given, 0);
  const auto count = static_cast<int64_t>(length);
  if (position < -count || position >= count + (may_be_end ? 1 : 0)) {
    fail("position {} is out of range for a sequence of {} tensors", position, length);
  }
  return position < 0 ? position + count : position;
}

/// Checks the first two inputs, and returns the sequence's length.
Dim require_sequence(const Inference& inference) {
  const ValueInfo& table = inference.inputs[1];
  if (inference.inputs[0].rank() != 1 || table.type != DataType::int64 || table.rank() != 2 ||
      table.shape[1] != shape_row_length) {
    fail("its first inputs do not hold a sequence");
  }
  return table.shape[0];
}

void require_scalar_index(Inference& inference, size_t input) {
  inference.require_index_type(input);
  inference.require_equal(product(inference.inputs[input].shape), 1,
                          "a position or length must be a scalar", {});
}

void add_sequence(Inference& inference, const Dim& elements, const Dim& length) {
  inference.add_output(inference.inputs[0].type, {elements});
  inference.add_output(DataType::int64, {length, shape_row_length});
}

/// The attribute "shape": what is known of a result before a run, with -1 for the rest.
class ExpectedShape {
 public:
  explicit ExpectedShape(AttributeReader& attributes)
      : sizes_(attributes.take_required<Ints>("shape")) {}

  bool is_complete() const { return std::ranges::count_if(sizes_, is_open) == 0; }

  Shape with_new_symbols(Inference& inference) const {
    Shape shape;
    for (const int64_t size : sizes_) {
      shape.push_back(is_open(size) ? inference.unknown_shape(1).front() : size);
    }
    return shape;
  }

  Ints checked(const Ints& actual) const {
    const auto fits = [](int64_t size, int64_t wanted) {
      return is_open(wanted) || size == wanted;
    };
    if (std::ranges::equal(actual, sizes_, fits)) return actual;
    fail("the result has shape {}, but the sequence's type implies {}", actual, sizes_);
  }

 private:
  static bool is_open(int64_t size) { return size < 0; }

  Ints sizes_;
};

/// (elements, shapes, position)
class SequenceAt final : public Operator {
 public:
  explicit SequenceAt(AttributeReader& attributes) : expected_(attributes) {}

  void infer(Inference& inference) const override {
    require_sequence(inference);
    require_scalar_index(inference, 2);
    const Tensor* table = expected_.is_complete() ? nullptr : inference.content(1);
    const Tensor* position = expected_.is_complete() ? nullptr : inference.content(2);
    if (table == nullptr || position == nullptr) {
      inference.add_output(inference.inputs[0].type, expected_.with_new_symbols(inference));
      return;
    }
    const std::vector<Ints> shapes = read_shapes(*table);
    const Ints& shape = shapes[checked_position(*position, shapes.size())];
    inference.add_output(inference.inputs[0].type, to_shape(expected_.checked(shape)));
  }

  void reference(InputTensors inputs, OutputTensors outputs) const override {
    const Tensors tensors = unpack(inputs);
    const Tensor& chosen = tensors[checked_position(inputs[2], tensors.size())];
    expected_.checked(chosen.shape());
    std::copy_n(chosen.data<char>(), chosen.byte_count(), outputs[0].data<char>());
  }

 private:
  ExpectedShape expected_;
};

/// (elements, shapes, position, tensor)
class SequenceInsert final : public Operator {
 public:
  void infer(Inference& inference) const override {
    const Dim length = require_sequence(inference);
    require_scalar_index(inference, 2);
    inference.require_same_type(0, 3);
    add_sequence(inference, inference.inputs[0].shape[0] + product(inference.inputs[3].shape),
                 length + 1);
  }

  void reference(InputTensors inputs, OutputTensors outputs) const override {
    Tensors tensors = unpack(inputs);
    const auto position = std::ptrdiff_t(checked_position(inputs[2], tensors.size(), true));
    tensors.insert(tensors.begin() + position, inputs[3]);
    pack(tensors, outputs);
  }
};

/// (elements, shapes, position)
class SequenceErase final : public Operator {
 public:
  void infer(Inference& inference) const override {
    const Dim length = require_sequence(inference);
    require_scalar_index(inference, 2);
    inference.require_at_least(length, 1, "the sequence is empty", {});
    const Tensor* table = inference.content(1);
    const Tensor* position = inference.content(2);
    if (table == nullptr || position == nullptr) {
      return add_sequence(inference, inference.unknown_shape(1).front(), length - 1);
    }
    const std::vector<Ints> shapes = read_shapes(*table);
    const int64_t erased = product(shapes[checked_position(*position, shapes.size())]);
    const Dim rest = inference.inputs[0].shape[0] - erased;
    inference.require_at_least(rest, 0, "the sequence's shapes do not fit its elements", {});
    add_sequence(inference, rest, length - 1);
  }

  void reference(InputTensors inputs, OutputTensors outputs) const override {
    Tensors tensors = unpack(inputs);
    tensors.erase(tensors.begin() + std::ptrdiff_t(checked_position(inputs[2], tensors.size())));
    pack(tensors, outputs);
  }
};

/// (elements, shapes)
class ConcatFromSequence final : public Operator {
 public:
  explicit ConcatFromSequence(AttributeReader& attributes)
      : expected_(attributes),
        adds_axis_(attributes.take_flag("new_axis", false)),
        concat_(attributes) {}

  void infer(Inference& inference) const override {
    require_sequence(inference);
    const DataType type = inference.inputs[0].type;
    const Tensor* table = inference.content(1);
    if (table == nullptr) {
      inference.add_output(type, expected_.with_new_symbols(inference));
      return;
    }
    std::vector<std::optional<ValueInfo>> parts;
    for (const Ints& shape : read_shapes(*table)) {
      parts.emplace_back(ValueInfo{type, to_shape(part_shape(shape)), {}, {}});
    }
    if (parts.empty()) fail("the sequence is empty");
    const InputInfos infos(std::move(parts));
    Inference joined(infos, 1, {});
    concat_.infer(joined);
    inference.add_output(type, to_shape(expected_.checked(evaluate(joined.outputs[0].shape))));
  }

  void reference(InputTensors inputs, OutputTensors outputs) const override {
    Tensors parts = unpack(inputs);
    for (Tensor& part : parts) part = part.reshaped(part_shape(part.shape()));
    concat_.reference(parts, outputs);
  }

 private:
  Ints part_shape(Ints shape) const {
    if (!adds_axis_) return shape;
    shape.insert(shape.begin() + std::ptrdiff_t(concat_.axis(std::ssize(shape) + 1)), 1);
    return shape;
  }

  ExpectedShape expected_;
  bool adds_axis_;
  Concat concat_;
};

/// (tensor, the length of each part but the last), or (tensor, a list of all lengths)
class SplitToSequence final : public Operator {
 public:
  explicit SplitToSequence(AttributeReader& attributes)
      : axis_(attributes.take_int("axis", 0)),
        keeps_axis_(attributes.take_flag("keepdims", true)) {}

  void infer(Inference& inference) const override {
    const ValueInfo& x = inference.inputs[0];
    const ValueInfo& split = inference.inputs[1];
    const Dim& size = x.shape[checked_axis(axis_, x.rank())];
    inference.require_index_type(1);
    if (split.rank() > 1) fail("split must be a scalar or a list, but is {}", split.shape);
    if (!keeps_axis_ && (split.rank() > 0 || split.known_scalar() != 1.0)) {
      fail("only parts of length 1 can lose their axis");
    }
    if (split.rank() == 1) return add_sequence(inference, product(x.shape), split.shape[0]);
    const Tensor* length = inference.content(1);
    if (length == nullptr) {
      return add_sequence(inference, product(x.shape), inference.unknown_shape(1).front());
    }
    const int64_t step = integer_at(*length, 0);
    if (step < 1) fail("split is {}, but must be positive", step);
    add_sequence(inference, product(x.shape), floor_div(size - 1, step) + 1);
  }

  void reference(InputTensors inputs, OutputTensors outputs) const override {
    const Tensor& x = inputs[0];
    const size_t axis = checked_axis(axis_, std::ssize(x.shape()));
    const Ints strides = dense_strides(x.shape());
    Tensors parts;
    int64_t start = 0;
    for (const int64_t length : lengths(inputs[1], x.shape()[axis])) {
      Ints shape = x.shape();
      shape[axis] = length;
      Tensor part(x.type(), shape);
      copy_strided(x, start * strides[axis], strides, part);
      if (!keeps_axis_) shape.erase(shape.begin() + std::ptrdiff_t(axis));
      parts.push_back(part.reshaped(shape));
      start += length;
    }
    pack(parts, outputs);
  }

 private:
  static Ints lengths(const Tensor& split, int64_t size) {
    Ints result;
    if (split.shape().empty()) {
      for (; size > 0; size -= result.back())
        result.push_back(std::min(size, integer_at(split, 0)));
      return result;
    }
    result = integers_of(split);
    int64_t rest = size;
    for (const int64_t length : result) rest = length < 0 || length > rest ? -1 : rest - length;
    if (rest != 0) fail("an axis of size {} cannot be split into lengths {}", size, result);
    return result;
  }

  int64_t axis_;
  bool keeps_axis_;
};

/// (tensor, whether it is present). It passes the tensor on.
class OptionalGetElement final : public Operator {
 public:
  void infer(Inference& inference) const override {
    if (inference.list_length(1) != 1) fail("input 1 must be a scalar");
    inference.add_output(inference.inputs[0].type, inference.inputs[0].shape);
  }

  void reference(InputTensors inputs, OutputTensors outputs) const override {
    if (integer_at(inputs[1], 0) == 0) fail("the optional value is absent");
    std::copy_n(inputs[0].data<char>(), inputs[0].byte_count(), outputs[0].data<char>());
  }
};

}  // namespace

Shape shape_row(const Shape& shape) {
  if (std::ssize(shape) >= shape_row_length) {
    fail("a sequence's tensors may have {} axes, but one has {}", shape_row_length - 1,
         shape.size());
  }
  Shape row(shape_row_length);
  row[0] = std::ssize(shape);
  std::ranges::copy(shape, row.begin() + 1);
  return row;
}

namespace {

const Registered<OperatorEntry> sequence_operators{
    operator_entry<ConcatFromSequence>("ingot.ConcatFromSequence", 2, 2),
    operator_entry<OptionalGetElement>("ingot.OptionalGetElement", 2, 2),
    operator_entry<SequenceAt>("ingot.SequenceAt", 3, 3),
    operator_entry<SequenceErase>("ingot.SequenceErase", 3, 3),
    operator_entry<SequenceInsert>("ingot.SequenceInsert", 4, 4),
    operator_entry<SplitToSequence>("ingot.SplitToSequence", 2, 2),
};

}  // namespace
}  // namespace ingot
