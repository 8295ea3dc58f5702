#include <nanobind/ndarray.h>

#include <bit>

#include "binding.h"

namespace ingot::python {
namespace {

/// Another library's array, which stays valid while this lives.
struct ForeignArray {
  explicit ForeignArray(nb::handle capsule) {
    nb::ndarray<> writable;
    is_read_only = !nb::try_cast(capsule, writable, false);
    if (!is_read_only) {
      array = nb::ndarray<nb::ro>(writable);
    } else if (!nb::try_cast(capsule, array, false)) {
      throw nb::type_error("its __dlpack__ gives no DLPack capsule");
    }
  }

  nb::ndarray<nb::ro> array;
  bool is_read_only;
};

/// The address, DLPack's type code and bits, the shape, and the strides in elements.
nb::tuple layout_of(const ForeignArray& foreign) {
  const auto& array = foreign.array;
  if (array.dtype().lanes != 1) throw Error("its elements are vectors");
  Shape shape;
  Shape strides;
  for (size_t axis = 0; axis < array.ndim(); ++axis) {
    shape.push_back(static_cast<int64_t>(array.shape(axis)));
    strides.push_back(array.stride(axis));
  }
  return nb::make_tuple(std::bit_cast<uintptr_t>(array.data()), array.dtype().code,
                        array.dtype().bits, shape, strides);
}

nb::ndarray<nb::array_api> to_exporter(const DeviceTensor& tensor, uint8_t type_code, int gpu) {
  const TensorView& view = tensor.view();
  const nb::capsule owner(new DeviceTensor(tensor),
                          [](void* held) noexcept { delete static_cast<DeviceTensor*>(held); });
  const std::vector<size_t> shape(view.shape.begin(), view.shape.end());
  const nb::dlpack::dtype type{type_code, static_cast<uint8_t>(8 * element_bytes(view.type)), 1};
  const int device =
      view.location == Location::device ? nb::device::cuda::value : nb::device::cpu::value;
  return {
      const_cast<void*>(view.data), shape.size(), shape.data(), owner, nullptr, type, device, gpu};
}

/// Of a dense NumPy array. Without a format, even types that buffers have no name for are served.
uintptr_t address_of(nb::handle array) {
  Py_buffer buffer;
  if (PyObject_GetBuffer(array.ptr(), &buffer, PyBUF_SIMPLE) != 0) throw nb::python_error();
  const auto address = std::bit_cast<uintptr_t>(buffer.buf);
  PyBuffer_Release(&buffer);
  return address;
}

void bind_dlpack(nb::module_& module) {
  module.def("address_of", address_of);
  nb::class_<ForeignArray>(module, "ForeignArray")
      .def(nb::init<nb::handle>())
      .def_ro("is_read_only", &ForeignArray::is_read_only)
      .def("layout", layout_of);
  nb::class_<DeviceTensor>(module, "DeviceTensor")
      .def("shape", [](const DeviceTensor& tensor) { return tensor.view().shape; })
      .def("address",
           [](const DeviceTensor& tensor) { return std::bit_cast<uintptr_t>(tensor.view().data); })
      .def("to_exporter", to_exporter)
      .def("to_host", [](const DeviceTensor& tensor) {
        return to_python(without_gil([&] { return tensor.to_host(); }));
      });
}

const Part dlpack_part(bind_dlpack);

}  // namespace
}  // namespace ingot::python
