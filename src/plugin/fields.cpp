#include "plugin/fields.h"

#include <span>

#include "core/tensors.h"
#include "core/text.h"

namespace ingot {
namespace {

using Floats = std::vector<float>;

/// Its type is 0 for an attribute that no field can hold.
IngotField as_field(const char* name, const Attribute& value) {
  if (const auto* number = std::get_if<int64_t>(&value)) return {name, INGOT_FIELD_INT, 1, number};
  if (const auto* number = std::get_if<float>(&value)) return {name, INGOT_FIELD_FLOAT, 1, number};
  if (const auto* string = std::get_if<std::string>(&value)) {
    return {name, INGOT_FIELD_STRING, std::ssize(*string), string->c_str()};
  }
  if (const auto* list = std::get_if<Ints>(&value)) {
    return {name, INGOT_FIELD_INTS, std::ssize(*list), list->data()};
  }
  if (const auto* list = std::get_if<Floats>(&value)) {
    return {name, INGOT_FIELD_FLOATS, std::ssize(*list), list->data()};
  }
  return {name, 0, 0, nullptr};
}

const char* type_name(int32_t type) {
  constexpr const char* names[] = {"of another kind", "an integer",         "a float",
                                   "a string",        "a list of integers", "a list of floats"};
  return names[type];
}

/// Exporters write arrays as tensors, scalars for lists of one and back, and whole reals as
/// integers.
Attribute in_declared_form(Attribute value, int32_t type) {
  if (const auto* tensor = std::get_if<Tensor>(&value)) {
    const Tensor kept = *tensor;
    if (kept.type() == DataType::float32 || kept.type() == DataType::float16) {
      const Tensor wide = converted(kept, DataType::float32);
      value = Floats(wide.data<float>(), wide.data<float>() + wide.element_count());
    } else if (kept.type() == DataType::int32 || kept.type() == DataType::int64) {
      value = integers_of(kept);
    }
  }
  if (const auto* whole = std::get_if<int64_t>(&value); whole && type == INGOT_FIELD_FLOAT) {
    return static_cast<float>(*whole);
  }
  if (type == INGOT_FIELD_INTS || type == INGOT_FIELD_FLOATS) {
    if (const auto* whole = std::get_if<int64_t>(&value)) value = Ints{*whole};
    if (const auto* real = std::get_if<float>(&value)) value = Floats{*real};
  }
  const auto* integers = std::get_if<Ints>(&value);
  const auto* floats = std::get_if<Floats>(&value);
  if (type == INGOT_FIELD_INT && integers && integers->size() == 1) return integers->front();
  if (type == INGOT_FIELD_FLOAT && floats && floats->size() == 1) return floats->front();
  if (type == INGOT_FIELD_FLOAT && integers && integers->size() == 1) {
    return static_cast<float>(integers->front());
  }
  if (type == INGOT_FIELD_FLOATS && integers) {
    Floats reals;
    for (const int64_t number : *integers) reals.push_back(static_cast<float>(number));
    return reals;
  }
  return value;
}

}  // namespace

Attributes checked_fields(const IngotPlugin& plugin, Attributes given) {
  Attributes checked;
  std::vector<std::string> declared;
  for (const IngotFieldDeclaration& field : std::span(plugin.fields, plugin.field_count)) {
    const std::string name = declared.emplace_back(in_quotes(field.name));
    auto entry = given.extract(field.name);
    if (!entry && field.is_optional != 0) continue;
    if (!entry) fail("field {} is missing; it must be {}", name, type_name(field.type));
    Attribute value = in_declared_form(std::move(entry.mapped()), field.type);
    if (const int32_t type = as_field(field.name, value).type; type != field.type) {
      fail("field {} must be {}, but is {}", name, type_name(field.type), type_name(type));
    }
    checked.emplace(field.name, std::move(value));
  }
  if (given.empty()) return checked;
  fail("it has no field {}. Its fields: {}", in_quotes(given.begin()->first),
       declared.empty() ? "none" : join(declared, ", "));
}

std::vector<IngotField> fields_for_plugin(const Attributes& checked) {
  std::vector<IngotField> fields;
  for (const auto& [name, value] : checked) fields.push_back(as_field(name.c_str(), value));
  return fields;
}

}  // namespace ingot
