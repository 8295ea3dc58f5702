#include "nvinfer/plugins/plugin_fields.h"

namespace ingot::tensorrt {
namespace {

using FieldType = nv::PluginFieldType;

/// Undefined for what is counted in bytes, or in `Dims`.
DataType element_type_of(FieldType type) {
  switch (type) {
    case FieldType::kFLOAT16: return DataType::float16;
    case FieldType::kFLOAT32: return DataType::float32;
    case FieldType::kFLOAT64: return DataType::float64;
    case FieldType::kBF16: return DataType::bfloat16;
    case FieldType::kINT8: return DataType::int8;
    case FieldType::kINT16: return DataType::int16;
    case FieldType::kINT32: return DataType::int32;
    case FieldType::kINT64: return DataType::int64;
    default: return DataType::undefined;
  }
}

size_t byte_count(FieldType type, int32_t length) {
  if (length < 0) refuse("a field has the length ", length);
  const auto count = static_cast<size_t>(length);
  if (type == FieldType::kDIMS) return count * sizeof(nv::Dims);
  if (type == FieldType::kINT4 || type == FieldType::kFP4) return (count + 1) / 2;
  const DataType element = element_type_of(type);
  return element == DataType::undefined ? count : count * element_bytes(element);
}

}  // namespace

std::span<const nv::PluginField> fields_in(const nv::PluginFieldCollection* collection) {
  if (collection == nullptr || collection->fields == nullptr || collection->nbFields < 0) return {};
  return {collection->fields, static_cast<size_t>(collection->nbFields)};
}

std::string bytes_of(const nv::PluginField& field) {
  if (field.data == nullptr) return {};
  return {static_cast<const char*>(field.data), byte_count(field.type, field.length)};
}

int32_t ingot_field_type(FieldType type) {
  const DataType element = element_type_of(type);
  if (element == DataType::undefined)
    return type == FieldType::kDIMS ? INGOT_FIELD_INTS : INGOT_FIELD_STRING;
  return is_real(element) || element == DataType::float64 ? INGOT_FIELD_FLOATS : INGOT_FIELD_INTS;
}

void OwnedFields::add(const std::string& name, FieldType type, int32_t length, std::string bytes) {
  const bool is_absent = bytes.empty() && (length > 0 || type != FieldType::kCHAR);
  if (!is_absent && bytes.size() < byte_count(type, length))
    refuse("field ", quote(name), " is cut short");
  bytes.reserve(sizeof(std::string));  // On the heap, where it is aligned for any type.
  const char* kept_name = texts_.emplace_back(name).c_str();
  fields_.emplace_back(
      kept_name, is_absent ? nullptr : texts_.emplace_back(std::move(bytes)).c_str(), type, length);
}

void OwnedFields::add(const IngotField& attribute, FieldType type) {
  const auto length = static_cast<int32_t>(attribute.count);
  const auto* integers = static_cast<const int64_t*>(attribute.data);
  const auto add_bytes = [&](const void* data, int32_t count) {
    add(attribute.name, type, count, bytes_of({nullptr, data, type, count}));
  };
  if (attribute.type == INGOT_FIELD_STRING || type == FieldType::kINT64)
    return add_bytes(attribute.data, length);
  if (type == FieldType::kDIMS) {
    const nv::Dims dims = to_nv(Sizes(integers, integers + length));
    return add_bytes(&dims, 1);
  }
  Tensor converted(element_type_of(type), {length});
  for (int32_t i = 0; i < length; ++i) {
    const bool is_whole = attribute.type == INGOT_FIELD_INTS;
    const double value =
        is_whole ? static_cast<double>(integers[i]) : static_cast<const float*>(attribute.data)[i];
    converted.set(i, value);
    if (is_whole && converted.get(i) != value)
      refuse("field ", quote(attribute.name), " cannot hold ", integers[i]);
  }
  add_bytes(converted.data(), length);
}

const nv::PluginFieldCollection* OwnedFields::collection() {
  collection_ = {static_cast<int32_t>(fields_.size()), fields_.data()};
  return &collection_;
}

}  // namespace ingot::tensorrt
