#include <thread>

#include "binding.h"

namespace ingot::python {
namespace {

std::vector<void (*)(nb::module_&)>& parts() {
  static std::vector<void (*)(nb::module_&)> all;
  return all;
}

/// Guarded by the GIL.
unsigned long main_thread = 0;

void raise_as_ingot_error(const std::exception_ptr& thrown, void* error_type) {
  try {
    std::rethrow_exception(thrown);
  } catch (const std::bad_alloc&) {
    PyErr_SetString(static_cast<PyObject*>(error_type), "out of memory");
  } catch (const std::exception& error) {
    PyErr_SetObject(static_cast<PyObject*>(error_type), to_str(error.what()).ptr());
  }
}

void log_through_python(LogLevel level, std::string_view message) {
  const nb::gil_scoped_acquire held;
  const char* method = level == LogLevel::debug ? "debug" : "info";
  if (level == LogLevel::warning) method = "warning";
  try {
    const nb::object logger = nb::module_::import_("logging").attr("getLogger")("ingot");
    logger.attr(method)("%s", to_str(message));
  } catch (nb::python_error& error) {
    // Destructors log too, and cannot throw. Ctrl-C is raised again by the next Python code.
    if (error.matches(PyExc_KeyboardInterrupt)) return PyErr_SetInterrupt();
    error.discard_as_unraisable("ingot's logging");
  }
}

void bind(nb::module_& module) {
  // Engines that a program keeps in globals until it exits are no leak.
  nb::set_leak_warnings(false);
  PyObject* error_type = PyErr_NewExceptionWithDoc(
      "ingot.Error", "The base of everything that Ingot raises.", nullptr, nullptr);
  module.attr("Error") = nb::handle(error_type);
  nb::register_exception_translator(raise_as_ingot_error, error_type);

  set_log_handler(log_through_python);
  nb::module_::import_("atexit").attr("register")(nb::cpp_function([] { set_log_handler({}); }));

  main_thread = nb::cast<unsigned long>(
      nb::module_::import_("threading").attr("main_thread")().attr("ident"));
  if (const nb::object os = nb::module_::import_("os"); nb::hasattr(os, "register_at_fork")) {
    const auto become_main = [] { main_thread = PyThread_get_thread_ident(); };
    os.attr("register_at_fork")(nb::arg("after_in_child") = nb::cpp_function(become_main));
  }

  module.def("version", version);
  for (const auto bind_part : parts()) bind_part(module);
}

}  // namespace

ReleasedGil::~ReleasedGil() {
  try {
    PyEval_RestoreThread(state_);
  } catch (...) {
    // An interpreter that is ending stops a daemon thread by unwinding it, which would abort.
    while (true) std::this_thread::sleep_for(std::chrono::hours(1));
  }
}

std::function<void()> signal_check() {
  if (PyThread_get_thread_ident() != main_thread) return {};
  return [] {
    const nb::gil_scoped_acquire held;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  };
}

Part::Part(void (*bind)(nb::module_&)) { parts().push_back(bind); }

}  // namespace ingot::python

NB_MODULE(_core, module) { ingot::python::bind(module); }
