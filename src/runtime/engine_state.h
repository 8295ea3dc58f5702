// What an `Engine` holds.
#pragma once

#include <mutex>

#include "ingot/engine.h"
#include "ingot/plugin_source.h"
#include "runtime/engine_file.h"
#include "runtime/executable.h"

namespace ingot {

class Engine::State {
 public:
  explicit State(EngineFile stored) : file(std::move(stored)) {}
  static const State& of(const Engine& engine) { return *engine.state_; }

  /// `executable`. It throws if that is null.
  const std::shared_ptr<const Executable>& runnable() const;

  EngineFile file;
  std::string device;
  std::string description;
  std::map<std::string, std::string> metadata;
  std::map<std::string, std::string> states;
  /// Those that its graph was read with.
  Plugins plugins;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  /// Null if the engine was built for a device that is not here, which `obstacle` then explains.
  std::shared_ptr<const Executable> executable;
  std::string obstacle;

  std::mutex pool_mutex;
  std::vector<Context> idle_contexts;
};

}  // namespace ingot
