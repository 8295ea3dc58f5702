// Calls into a plugin, and turns its failures into errors.
#pragma once

#include <exception>
#include <functional>

#include "core/tensors.h"
#include "graph/attributes.h"
#include "plugin/registry.h"

namespace ingot {

class ThreadPool;

/// Keeps the first exception of Ingot's own callbacks, which must not unwind through the plugin.
class DeferredFailure {
 public:
  template <class Action>
  void guard(const Action& action) noexcept {
    try {
      if (!failure_) action();
    } catch (...) {
      failure_ = std::current_exception();
    }
  }
  void rethrow() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  std::exception_ptr failure_;
};

/// The tensors of a call, and the device that it is on.
struct PluginCall {
  struct Array {
    /// Undefined for an absent input.
    DataType type = DataType::undefined;
    Ints shape;
    void* data = nullptr;
  };

  std::vector<Array> inputs;
  std::vector<Array> outputs;
  void* workspace = nullptr;
  /// Null runs loops on the calling thread.
  ThreadPool* pool = nullptr;
  /// -1 on the CPU.
  int gpu = -1;
  std::function<void(const IngotLaunch&)> launch;
};

/// A plugin with its fields set.
class PluginInstance {
 public:
  /// Runs the kernel without allocating. It takes a GPU's stream.
  using Run = std::function<void(void* stream)>;

  PluginInstance(LoadedPlugin plugin, Attributes fields);
  PluginInstance(const PluginInstance&) = delete;
  ~PluginInstance();

  const PluginId& id() const { return plugin_.id; }
  const IngotPlugin& definition() const { return *plugin_.definition; }
  bool has_kernel(bool on_gpu) const;
  /// Whether that device's kernel takes float32 or float16.
  bool takes(DataType precision, bool on_gpu) const;

  void infer(IngotInference& inference, const DeferredFailure& failure) const;
  size_t workspace_bytes(PluginCall call) const;
  Run prepare(PluginCall call) const;

  /// Throws `reason`, with the plugin's name in front.
  [[noreturn]] void refuse(std::string_view reason) const;

 private:
  /// `function` is given an `IngotPluginError*`, and returns a status.
  template <class Function>
  void invoke(const Function& function, const DeferredFailure& failure = {}) const;

  LoadedPlugin plugin_;
  void* instance_ = nullptr;
};

/// Whether tensors of this type reach a plugin in the precision of its call.
inline bool follows_plugin_precision(DataType type) { return fits_in_float(type); }

}  // namespace ingot
