// What the C interface's handles hold, and how its functions report failures.
#pragma once

#include <span>

#include "core/text.h"
#include "ingot/ingot.h"
#include "ingot/ingot_c.h"

struct IngotOptions {
  ingot::BuildOptions build;
  ingot::LoadOptions load;
};

struct IngotEngine {
  ingot::Engine engine;
};

namespace ingot::c_api {

class InvalidArgument : public Error {
 public:
  using Error::Error;
};

/// Call it while an exception is being handled. It keeps the message for `ingot_last_error`.
IngotStatus report_exception(IngotStatus status) noexcept;

/// Runs `action`, and returns `failure` for an error that has no code of its own.
template <class Action>
IngotStatus guarded(IngotStatus failure, const Action& action) noexcept {
  try {
    action();
    return INGOT_OK;
  } catch (...) {
    return report_exception(failure);
  }
}

template <class T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) throw InvalidArgument(text("{} is null", name));
  return *pointer;
}

/// Version 1 has all of today's members, so no caller's struct may be smaller.
template <class T>
T& sized(T* pointer, const char* name) {
  if (required(pointer, name).struct_size < sizeof(T)) {
    throw InvalidArgument(text("{} has a struct_size of {}; set it to the struct's sizeof", name,
                               pointer->struct_size));
  }
  return *pointer;
}

template <class T>
std::span<T> list_of(T* first, size_t count, const char* name) {
  if (count > 0) required(first, name);
  return {first, count};
}

std::string text_of(const char* characters, const char* name);
std::vector<int64_t> shape_from(const int64_t* sizes, size_t rank);
void check_index(size_t index, size_t count, const char* things);
DataType type_from(int32_t number);
Location location_from(int32_t number);
TensorView view_of(const IngotArray* array);
/// `info` then points into `tensor`.
void write_info(const TensorInfo& tensor, IngotTensorInfo* info);

const IngotOptions& or_defaults(const IngotOptions* options);
/// Leaves the result of `make` in `engine`, or null.
IngotStatus make_engine(IngotEngine** engine, IngotStatus failure,
                        const std::function<Engine()>& make) noexcept;

}  // namespace ingot::c_api
