// The thin layer under the Python package, which checks arguments before they come here.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "ingot/ingot.h"

namespace ingot::python {

namespace nb = nanobind;

using Shape = std::vector<int64_t>;
/// Name, element type, shape, address, and whether the address is on a GPU.
using RawInputs = std::vector<std::tuple<std::string, int, Shape, uintptr_t, bool>>;
/// Lets other Python threads run while it lives.
class ReleasedGil {
 public:
  ReleasedGil() : state_(PyEval_SaveThread()) {}
  ReleasedGil(const ReleasedGil&) = delete;
  ~ReleasedGil();

 private:
  PyThreadState* state_;
};

using ReleaseGil = nb::call_guard<ReleasedGil>;

/// Each file of this folder has one, as in `const Part engine_part(bind_engine);`, and so adds its
/// functions and classes to the module.
struct Part {
  explicit Part(void (*bind)(nb::module_& module));
};

/// Names come from files, so they may not be UTF-8.
nb::object to_str(std::string_view text);
std::filesystem::path to_path(const nb::bytes& name);
ProgressHandler to_handler(nb::handle progress);

Inputs to_inputs(const RawInputs& raw);
/// The shape, and an array of bytes that owns the elements.
nb::tuple to_python(const Tensor& tensor);
nb::dict to_python(const Outputs& outputs);
nb::list to_python(const std::vector<TensorInfo>& tensors);

template <class Action>
auto without_gil(const Action& action) {
  const ReleasedGil released;
  return action();
}

/// Runs Python's signal handlers, and throws what one raises. Empty on all threads but the main
/// one, where alone they can run. It must be asked for with the GIL, and is called without.
std::function<void()> signal_check();

/// As `without_gil`, but Ctrl-C stops any run that `action` makes.
template <class Action>
auto interruptibly(const Action& action) {
  const InterruptScope scope(signal_check());
  return without_gil(action);
}

/// Calls `open` with a path or with the contents of a file.
template <class Open>
auto open_source(const nb::bytes& source, bool is_path, const Open& open) {
  if (is_path) return without_gil([&, path = to_path(source)] { return open(path); });
  const std::span contents(reinterpret_cast<const std::byte*>(source.c_str()), source.size());
  return without_gil([&] { return open(contents); });
}

}  // namespace ingot::python
