#include <algorithm>
#include <cstring>

#include "core/tensors.h"
#include "core/thread_pool.h"
#include "onnx/external_data.h"
#include "onnx/proto.h"
#include "onnx/wire.h"
#include "ops/math/elementwise.h"

namespace ingot::onnx {
namespace {

struct TensorFields {
  std::string name;
  Ints shape;
  int64_t type = 0;
  std::optional<std::string_view> raw;
  Ints integers;
  std::vector<float> floats;
  std::vector<double> doubles;
};

TensorFields parse_tensor(std::string_view message) {
  TensorFields fields;
  for_each_field(message, [&](WireField& field) {
    switch (field.number()) {
      case tensor_field::dims: field.append_to(fields.shape); break;
      case tensor_field::type: fields.type = field.integer(); break;
      case tensor_field::floats: field.append_to(fields.floats); break;
      case tensor_field::doubles: field.append_to(fields.doubles); break;
      case tensor_field::int32s:
      case tensor_field::int64s:
      case tensor_field::uint64s: field.append_to(fields.integers); break;
      case tensor_field::name: fields.name = field.string(); break;
      case tensor_field::raw: fields.raw = field.bytes(); break;
      default: break;
    }
  });
  return fields;
}

Tensor from_raw(const Tensor& header, const SharedBytes& raw) {
  if (raw.bytes.size() != packed_byte_count(header)) {
    fail("it has {} bytes, but {} of shape {} needs {}", raw.bytes.size(), header.type(),
         header.shape(), packed_byte_count(header));
  }
  if (element_bits(header.type()) < 8) {
    Tensor tensor(header.type(), header.shape());
    unpack(raw.bytes, tensor);
    return tensor;
  }
  if (reinterpret_cast<uintptr_t>(raw.bytes.data()) % element_bytes(header.type()) == 0) {
    // Constants are never written to, so read-only memory serves.
    const auto owner = std::const_pointer_cast<void>(raw.owner);
    return {header.type(), header.shape(), {owner, const_cast<char*>(raw.bytes.data())}};
  }
  Tensor tensor(header.type(), header.shape());
  for_each_part(std::ssize(raw.bytes), raw.bytes.size(), [&](int64_t first, int64_t end) {
    std::copy(raw.bytes.data() + first, raw.bytes.data() + end, tensor.data<char>() + first);
  });
  raw.release_pages(raw.bytes);
  return tensor;
}

Tensor from_lists(const Tensor& header, const TensorFields& fields) {
  const DataType type = header.type();
  if (element_bits(type) <= 4) {
    // Each entry of the list is one packed byte.
    const Tensor bytes = converted(integer_tensor(fields.integers), DataType::uint8);
    return from_raw(header, {nullptr, {bytes.data<char>(), bytes.byte_count()}});
  }
  size_t count = fields.integers.size();
  if (type == DataType::float32) count = fields.floats.size();
  if (type == DataType::float64) count = fields.doubles.size();
  if (count != static_cast<size_t>(header.element_count())) {
    fail("it has {} elements, but shape {} needs {}", count, header.shape(),
         header.element_count());
  }
  Tensor tensor(type, header.shape());
  if (type == DataType::float32) {
    std::ranges::copy(fields.floats, tensor.data<float>());
  } else if (type == DataType::float64) {
    std::ranges::copy(fields.doubles, tensor.data<double>());
  } else {
    // Narrow floats are listed as their bit patterns.
    const DataType bits = is_sub_byte_or_fp8(type) ? DataType::uint8 : DataType::uint16;
    Tensor target =
        is_floating(type) ? borrowed_tensor(bits, tensor.shape(), tensor.data()) : tensor;
    convert_elements(integer_tensor(fields.integers), target);
  }
  return tensor;
}

}  // namespace

std::pair<std::string, Tensor> TensorDecoder::tensor(std::string_view message) const {
  const TensorFields fields = parse_tensor(message);
  try {
    const Tensor header(type_attribute(fields.type), fields.shape, nullptr);
    if (const auto external = external_bytes(message, packed_byte_count(header), files_)) {
      return {fields.name, from_raw(header, *external)};
    }
    if (fields.raw) {
      return {fields.name, from_raw(header, {model_.owner, *fields.raw, model_.is_mapped})};
    }
    return {fields.name, from_lists(header, fields)};
  } catch (const Error& error) {
    fail("tensor {}: {}", in_quotes(fields.name), error.what());
  }
}

Tensor TensorDecoder::densified(std::string_view sparse_tensor) const {
  Tensor values;
  Tensor indices(DataType::int64, {0});
  Ints shape;
  for_each_field(sparse_tensor, [&](WireField& field) {
    if (field.number() == sparse_field::values) values = tensor(field.bytes()).second;
    if (field.number() == sparse_field::indices) indices = tensor(field.bytes()).second;
    if (field.number() == sparse_field::dims) field.append_to(shape);
  });
  const int64_t count = values.element_count();
  const bool is_flat = indices.shape() == Ints{count};
  if (!is_present(values) || (!is_flat && indices.shape() != Ints{count, std::ssize(shape)})) {
    fail("a sparse tensor has {} values, but indices of shape {}", count, indices.shape());
  }
  Tensor dense = filled_tensor(values.type(), shape, 0);
  const Ints sizes = is_flat ? Ints{dense.element_count()} : shape;
  const size_t width = element_bytes(values.type());
  for (int64_t i = 0, next = 0; i < count; ++i) {
    int64_t position = 0;
    for (const int64_t size : sizes) {
      const int64_t index = integer_at(indices, next++);
      if (index < 0 || index >= size)
        fail("a sparse tensor's index {} is outside {}", index, shape);
      position = position * size + index;
    }
    std::copy_n(values.data<char>() + i * width, width, dense.data<char>() + position * width);
  }
  return dense;
}

Attributes TensorDecoder::attributes(const NodeProto& node) const {
  Attributes result;
  for (const auto& [name, reference, message, is_sparse_tensor] : node.attributes) {
    if (!reference.empty())
      fail("attribute {} refers to a function's, outside any", in_quotes(name));
    if (is_sparse_tensor) return {{name, densified(message)}};
    int64_t type = 0;
    // A writer may leave out a value that is zero or empty, so each kind starts from that.
    std::map<int64_t, Attribute> by_type{{attribute_type::f, 0.0F},
                                         {attribute_type::i, int64_t{0}},
                                         {attribute_type::s, std::string()}};
    Ints ints;
    std::vector<float> floats;
    std::vector<std::string> strings;
    for_each_field(message, [&](WireField& field) {
      switch (field.number()) {
        case attribute_field::type: type = field.integer(); break;
        case attribute_field::f: by_type[attribute_type::f] = field.real(); break;
        case attribute_field::i: by_type[attribute_type::i] = field.integer(); break;
        case attribute_field::s: by_type[attribute_type::s] = field.string(); break;
        case attribute_field::t: by_type[attribute_type::t] = tensor(field.bytes()).second; break;
        case attribute_field::floats: field.append_to(floats); break;
        case attribute_field::ints: field.append_to(ints); break;
        case attribute_field::strings: strings.push_back(field.string()); break;
        case attribute_field::sparse:
          by_type[attribute_type::sparse] = densified(field.bytes());
          break;
        default: break;
      }
    });
    by_type[attribute_type::strings] = std::move(strings);
    by_type[attribute_type::ints] = std::move(ints);
    by_type[attribute_type::floats] = std::move(floats);
    if (!result.emplace(name, std::move(by_type[type])).second) {
      fail("attribute {} is given twice", in_quotes(name));
    }
  }
  return result;
}

}  // namespace ingot::onnx
