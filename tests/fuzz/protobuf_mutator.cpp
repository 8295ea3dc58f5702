#include "fuzz/protobuf_mutator.h"

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include <vector>

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most_size);

namespace ingot {
namespace {

using protozero::pbf_wire_type;

struct Field {
  uint32_t number;
  pbf_wire_type type;
  uint64_t integer = 0;
  std::string bytes;
};

/// Empty unless all of it is a message.
std::vector<Field> fields_of(std::string_view message) {
  std::vector<Field> fields;
  try {
    for (protozero::pbf_reader reader(message.data(), message.size()); reader.next();) {
      Field& field = fields.emplace_back(Field{reader.tag(), reader.wire_type()});
      switch (field.type) {
        case pbf_wire_type::varint: field.integer = reader.get_uint64(); break;
        case pbf_wire_type::fixed32: field.integer = reader.get_fixed32(); break;
        case pbf_wire_type::fixed64: field.integer = reader.get_fixed64(); break;
        default: field.bytes = reader.get_bytes();
      }
    }
  } catch (const protozero::exception&) {
    return {};
  }
  return fields;
}

std::string message_of(const std::vector<Field>& fields) {
  std::string message;
  protozero::pbf_writer writer(message);
  for (const Field& field : fields) {
    switch (field.type) {
      case pbf_wire_type::varint: writer.add_uint64(field.number, field.integer); break;
      case pbf_wire_type::fixed32: writer.add_fixed32(field.number, field.integer); break;
      case pbf_wire_type::fixed64: writer.add_fixed64(field.number, field.integer); break;
      default: writer.add_bytes(field.number, field.bytes);
    }
  }
  return message;
}

uint64_t mutated_integer(uint64_t integer, std::minstd_rand& chance) {
  switch (chance() % 5) {
    case 0: return chance() % 24;
    case 1: return integer + chance() % 5 - 2;
    case 2: return -(chance() % 5);
    case 3: return (uint64_t{1} << chance() % 64) - chance() % 2;
    default: return integer ^ uint64_t { 1 } << chance() % 64;
  }
}

/// Tensors' data must keep its length to be read at all.
std::string mutated_bytes(std::string bytes, std::minstd_rand& chance) {
  const size_t size = bytes.size();
  if (size >= 8 && size % 8 == 0 && chance() % 2 == 0) {
    const uint64_t integer = mutated_integer(0, chance);
    return bytes.replace(chance() % (size / 8) * 8, 8, reinterpret_cast<const char*>(&integer), 8);
  }
  bytes.resize(size + 8);
  bytes.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(bytes.data()), size, bytes.size()));
  return bytes;
}

}  // namespace

std::string mutated_message(std::string_view message, std::minstd_rand& chance) {
  std::vector<Field> fields = fields_of(message);
  if (fields.empty()) return mutated_bytes(std::string(message), chance);
  const auto any = [&] {
    return fields.begin() + static_cast<ptrdiff_t>(chance() % fields.size());
  };
  // Of a few, the largest is the likeliest to have more inside.
  auto field = any();
  for (size_t more = chance() % 6; more > 0; --more) {
    if (const auto other = any(); other->bytes.size() > field->bytes.size()) field = other;
  }
  switch (chance() % 30) {
    case 0: fields.erase(field); break;
    case 1: fields.insert(any(), Field(*field)); break;
    case 2: field->bytes = any()->bytes; break;
    default:
      field->integer = mutated_integer(field->integer, chance);
      if (field->type == pbf_wire_type::length_delimited) {
        field->bytes = mutated_message(field->bytes, chance);
      }
  }
  return message_of(fields);
}

}  // namespace ingot
