#include "c_api/handles.h"

#include <array>
#include <cstdio>

#include "core/limits.h"
#include "core/tensors.h"

namespace ingot::c_api {
namespace {

// Of a fixed size, so that a lack of memory can be reported too.
thread_local std::array<char, 4096> last_error{};

IngotStatus remember_failure(IngotStatus status, const char* message) {
  std::snprintf(last_error.data(), last_error.size(), "%s", message);
  return status;
}

}  // namespace

IngotStatus report_exception(IngotStatus status) noexcept {
  try {
    throw;
  } catch (const InvalidArgument& error) {
    return remember_failure(INGOT_INVALID_ARGUMENT, error.what());
  } catch (const std::bad_alloc&) {
    return remember_failure(INGOT_OUT_OF_MEMORY, "out of memory");
  } catch (const std::exception& error) {
    return remember_failure(status, error.what());
  } catch (...) {
    return remember_failure(status, "a callback threw an exception");
  }
}

std::string text_of(const char* characters, const char* name) {
  return &required(characters, name);
}

std::vector<int64_t> shape_from(const int64_t* sizes, size_t rank) {
  if (rank > static_cast<size_t>(limits().rank)) {
    throw InvalidArgument(text("a shape has {} axes, but the limit is {}", rank, limits().rank));
  }
  const std::span list = list_of(sizes, rank, "a shape");
  return {list.begin(), list.end()};
}

void check_index(size_t index, size_t count, const char* things) {
  if (index < count) return;
  throw InvalidArgument(text("the index is {}, but there are {} {}", index, count, things));
}

DataType type_from(int32_t number) {
  if (const std::optional<DataType> type = data_type_from_onnx(number)) return *type;
  throw InvalidArgument(text("{} is not the number of an element type", number));
}

Location location_from(int32_t number) {
  if (number == INGOT_HOST) return Location::host;
  if (number == INGOT_DEVICE) return Location::device;
  throw InvalidArgument(text("the location is {}, not INGOT_HOST or INGOT_DEVICE", number));
}

TensorView view_of(const IngotArray* array) {
  sized(array, "the array");
  return {type_from(array->type), shape_from(array->shape, array->rank), array->data,
          location_from(array->location)};
}

void write_info(const TensorInfo& tensor, IngotTensorInfo* info) {
  const auto or_null = [](const std::vector<int64_t>& shape) {
    return shape.empty() ? nullptr : shape.data();
  };
  *info = {sized(info, "info").struct_size,
           tensor.name.c_str(),
           static_cast<int32_t>(tensor.type),
           tensor.shape.size(),
           tensor.shape.data(),
           or_null(tensor.min_shape),
           or_null(tensor.typical_shape),
           or_null(tensor.max_shape)};
}

}  // namespace ingot::c_api

uint32_t ingot_c_version() { return INGOT_C_VERSION; }

const char* ingot_version() {
  static const std::string version = ingot::version();
  return version.c_str();
}

const char* ingot_last_error() { return ingot::c_api::last_error.data(); }

size_t ingot_element_bytes(int32_t type) {
  const std::optional<ingot::DataType> known = ingot::data_type_from_onnx(type);
  return known ? ingot::element_bytes(*known) : 0;
}

IngotStatus ingot_set_logger(IngotLogger* logger, void* user) {
  return ingot::c_api::guarded(INGOT_INVALID_ARGUMENT, [&] {
    if (logger == nullptr) return ingot::set_log_handler({});
    ingot::set_log_handler([=](ingot::LogLevel level, std::string_view message) {
      logger(user, static_cast<int32_t>(level), std::string(message).c_str());
    });
  });
}
