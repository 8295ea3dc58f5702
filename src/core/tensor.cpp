#include "ingot/tensor.h"

#include <algorithm>
#include <cstring>
#include <new>

#include "core/limits.h"
#include "core/tensors.h"
#include "core/text.h"

namespace ingot {
namespace {

enum class Family { floating, signed_integer, unsigned_integer };

struct TypeFacts {
  DataType type;
  const char* name;
  int bits;
  Family family;
};

constexpr TypeFacts type_facts[] = {
    {DataType::float32, "float32", 32, Family::floating},
    {DataType::int64, "int64", 64, Family::signed_integer},
    {DataType::float16, "float16", 16, Family::floating},
    {DataType::boolean, "bool", 8, Family::unsigned_integer},
    {DataType::int32, "int32", 32, Family::signed_integer},
    {DataType::uint8, "uint8", 8, Family::unsigned_integer},
    {DataType::int8, "int8", 8, Family::signed_integer},
    {DataType::uint16, "uint16", 16, Family::unsigned_integer},
    {DataType::int16, "int16", 16, Family::signed_integer},
    {DataType::float64, "float64", 64, Family::floating},
    {DataType::uint32, "uint32", 32, Family::unsigned_integer},
    {DataType::uint64, "uint64", 64, Family::unsigned_integer},
    {DataType::bfloat16, "bfloat16", 16, Family::floating},
    {DataType::float8_e4m3fn, "float8_e4m3fn", 8, Family::floating},
    {DataType::float8_e4m3fnuz, "float8_e4m3fnuz", 8, Family::floating},
    {DataType::float8_e5m2, "float8_e5m2", 8, Family::floating},
    {DataType::float8_e5m2fnuz, "float8_e5m2fnuz", 8, Family::floating},
    {DataType::uint4, "uint4", 4, Family::unsigned_integer},
    {DataType::int4, "int4", 4, Family::signed_integer},
    {DataType::float4_e2m1fn, "float4_e2m1fn", 4, Family::floating},
    {DataType::float8_e8m0fnu, "float8_e8m0fnu", 8, Family::floating},
    {DataType::uint2, "uint2", 2, Family::unsigned_integer},
    {DataType::int2, "int2", 2, Family::signed_integer},
    {DataType::float6_e2m3fn, "float6_e2m3fn", 6, Family::floating},
    {DataType::float6_e3m2fn, "float6_e3m2fn", 6, Family::floating},
};

const TypeFacts& facts_of(DataType type) {
  static constexpr TypeFacts undefined{DataType::undefined, "undefined", 0, Family::signed_integer};
  const auto* found = std::ranges::find(type_facts, type, &TypeFacts::type);
  return found == std::end(type_facts) ? undefined : *found;
}

int64_t count_elements(const Ints& shape) {
  if (std::ranges::any_of(shape, [](int64_t size) { return size < 0; })) {
    fail("the shape {} has a negative size", shape);
  }
  return product(shape);
}

void check_position(int64_t index, int64_t count) {
  if (index < 0 || index >= count) fail("there is no element {} among {}", index, count);
}

}  // namespace

std::string to_string(DataType type) { return facts_of(type).name; }
size_t element_bytes(DataType type) { return (facts_of(type).bits + 7) / 8; }
int element_bits(DataType type) { return facts_of(type).bits; }
bool is_floating(DataType type) { return facts_of(type).family == Family::floating; }
bool is_unsigned(DataType type) { return facts_of(type).family == Family::unsigned_integer; }

std::optional<DataType> data_type_from_onnx(int64_t code) {
  for (const TypeFacts& facts : type_facts) {
    if (static_cast<int64_t>(facts.type) == code) return facts.type;
  }
  return std::nullopt;
}

std::shared_ptr<void> allocate_aligned(size_t bytes) {
  static constexpr std::align_val_t cache_line{64};
  void* memory = ::operator new(std::max<size_t>(bytes, 1), cache_line, std::nothrow);
  if (memory == nullptr) fail("out of memory: could not allocate {} bytes", bytes);
  return {memory, [](void* pointer) { ::operator delete(pointer, cache_line); }};
}

Tensor::Tensor(DataType type, std::vector<int64_t> shape)
    : Tensor(type, std::move(shape), nullptr) {
  check_limit(&Limits::tensor_bytes, static_cast<int64_t>(byte_count()), "a tensor's bytes");
  data_ = allocate_aligned(byte_count());
}

Tensor::Tensor(DataType type, std::vector<int64_t> shape, std::shared_ptr<void> data)
    : type_(type),
      shape_(std::move(shape)),
      element_count_(count_elements(shape_)),
      data_(std::move(data)) {}

size_t Tensor::byte_count() const {
  return checked_multiply(element_count_, static_cast<int64_t>(element_bytes(type_)));
}

double Tensor::get(int64_t index) const {
  check_position(index, element_count_);
  return real_at(*this, index);
}

void Tensor::set(int64_t index, double value) {
  check_position(index, element_count_);
  set_real(*this, index, value);
}

Tensor Tensor::reshaped(std::vector<int64_t> shape) const {
  if (count_elements(shape) != element_count_) fail("cannot reshape {} to {}", shape_, shape);
  return {type_, std::move(shape), data_};
}

Tensor Tensor::clone() const {
  Tensor copy(type_, shape_);
  if (element_count_ > 0) std::memcpy(copy.data(), data(), byte_count());
  return copy;
}

}  // namespace ingot
