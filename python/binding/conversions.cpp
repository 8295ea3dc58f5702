#include <nanobind/ndarray.h>

#include <bit>

#include "binding.h"

namespace ingot::python {

nb::object to_str(std::string_view text) {
  return nb::steal(
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace"));
}

std::filesystem::path to_path(const nb::bytes& name) {
  return std::string(name.c_str(), name.size());
}

ProgressHandler to_handler(nb::handle progress) {
  return [progress](std::string_view phase, size_t done, size_t total) {
    const nb::gil_scoped_acquire held;
    progress(to_str(phase), done, total);
  };
}

Inputs to_inputs(const RawInputs& raw) {
  Inputs inputs;
  for (const auto& [name, type, shape, address, is_on_device] : raw) {
    inputs[name] = {static_cast<DataType>(type), shape, std::bit_cast<const void*>(address),
                    is_on_device ? Location::device : Location::host};
  }
  return inputs;
}

nb::tuple to_python(const Tensor& tensor) {
  auto* kept = new Tensor(tensor);
  const nb::capsule owner(kept, [](void* held) noexcept { delete static_cast<Tensor*>(held); });
  const nb::ndarray<nb::numpy, uint8_t> bytes(kept->data(), {kept->byte_count()}, owner);
  return nb::make_tuple(tensor.shape(), bytes);
}

nb::dict to_python(const Outputs& outputs) {
  nb::dict result;
  for (const auto& [name, tensor] : outputs) result[to_str(name)] = to_python(tensor);
  return result;
}

nb::list to_python(const std::vector<TensorInfo>& tensors) {
  nb::list result;
  for (const TensorInfo& tensor : tensors) {
    nb::list shape;
    for (size_t axis = 0; axis < tensor.shape.size(); ++axis) {
      const int64_t size = tensor.shape[axis];
      shape.append(size >= 0 ? nb::cast(size) : to_str(tensor.dimension_names[axis]));
    }
    result.append(nb::make_tuple(to_str(tensor.name), to_string(tensor.type), shape));
  }
  return result;
}

}  // namespace ingot::python
