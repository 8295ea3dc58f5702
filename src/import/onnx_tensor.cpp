#include <algorithm>
#include <charconv>
#include <cstring>

#include <set>
#include "core/tensors.h"
#include "core/thread_pool.h"
#include "import/onnx_proto.h"
#include "import/wire.h"
#include "ops/elementwise.h"
#include "os/os.h"

namespace ingot::onnx {
namespace {

namespace fs = std::filesystem;

struct TensorFields {
  std::string name;
  Ints shape;
  int64_t type = 0;
  std::optional<std::string_view> raw;
  Ints integers;
  std::vector<float> floats;
  std::vector<double> doubles;
  bool is_external = false;
  std::map<std::string, std::string> external;
};

void parse_entry(std::string_view message, std::map<std::string, std::string>& entries) {
  std::string key;
  std::string value;
  for_each_field(message, [&](WireField& field) {
    if (field.number() == entry_field::key) key = field.string();
    if (field.number() == entry_field::value) value = field.string();
  });
  entries[key] = value;
}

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
      case tensor_field::external: parse_entry(field.bytes(), fields.external); break;
      case tensor_field::location: fields.is_external = field.integer() == 1; break;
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
    const DataType bits = is_tiny(type) ? DataType::uint8 : DataType::uint16;
    Tensor target =
        is_floating(type) ? borrowed_tensor(bits, tensor.shape(), tensor.data()) : tensor;
    convert_elements(integer_tensor(fields.integers), target);
  }
  return tensor;
}

uint64_t external_number(const TensorFields& fields, const std::string& key, uint64_t fallback) {
  const auto entry = fields.external.find(key);
  if (entry == fields.external.end()) return fallback;
  const std::string& digits = entry->second;
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  if (error != std::errc() || end != digits.data() + digits.size()) {
    fail("its external {} is {}, which is not a number", key, in_quotes(digits));
  }
  return number;
}

SharedBytes external_bytes(const Tensor& header, const TensorFields& fields,
                           const ExternalFiles& files) {
  const auto location = fields.external.find("location");
  if (location == fields.external.end()) fail("it is external, but names no file");
  if (!files) {
    fail(
        "it is stored in the file {}. Pass the model's path, not its bytes, so that this can be "
        "found",
        in_quotes(location->second));
  }
  const SharedBytes file = files(location->second);
  const uint64_t offset = external_number(fields, "offset", 0);
  const uint64_t length = external_number(fields, "length", packed_byte_count(header));
  if (offset > file.bytes.size() || length > file.bytes.size() - offset) {
    const bool is_pointer = file.bytes.starts_with("version https://git-lfs");
    fail("it lies beyond the end of {}, which {}", in_quotes(location->second),
         is_pointer ? "is a Git LFS pointer. Run `git lfs pull`" : "may be cut short");
  }
  return file.part(offset, length);
}

}  // namespace

ExternalFiles files_below(const fs::path& folder) {
  auto opened = std::make_shared<std::map<std::string, SharedBytes>>();
  return [folder, opened](const std::string& location) {
    if (const auto found = opened->find(location); found != opened->end()) return found->second;
    if (!is_valid_utf8(location)) fail("the name of its file {} is not UTF-8", in_quotes(location));
    const fs::path relative = os::path_of(location).lexically_normal();
    if (relative.empty() || relative.has_root_path() || *relative.begin() == "..") {
      fail("its file {} lies outside the model's folder", in_quotes(location));
    }
    return (*opened)[location] = File::open(folder / relative).map();
  };
}

std::set<std::string> external_locations(const ModelProto& model) {
  std::set<std::string> locations;
  const auto note = [&](std::string_view tensor) {
    std::map<std::string, std::string> entries;
    bool is_external = false;
    for_each_field(tensor, [&](WireField& field) {
      if (field.number() == tensor_field::external) parse_entry(field.bytes(), entries);
      if (field.number() == tensor_field::location) is_external = field.integer() == 1;
    });
    if (is_external) locations.insert(entries["location"]);
  };
  for_each_graph(model, [&](const GraphProto& graph) {
    std::ranges::for_each(graph.initializers, note);
    for (const NodeProto& node : graph.nodes) {
      for (const AttributeProto& attribute : node.attributes) {
        if (attribute.is_sparse_tensor) continue;
        for_each_field(attribute.message, [&](WireField& field) {
          if (field.number() == attribute_field::t) note(field.bytes());
        });
      }
    }
  });
  return locations;
}

std::pair<std::string, Tensor> TensorDecoder::tensor(std::string_view message) const {
  const TensorFields fields = parse_tensor(message);
  try {
    const Tensor header(type_attribute(fields.type), fields.shape, nullptr);
    if (fields.is_external) {
      return {fields.name, from_raw(header, external_bytes(header, fields, files_))};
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
