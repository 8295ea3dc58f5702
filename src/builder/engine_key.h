// The keys under which the cache keeps engines and plans.
#pragma once

#include "ingot/build.h"
#include "onnx/proto.h"
#include "plan/backend.h"

namespace ingot {

/// An ONNX model that has not been imported yet.
struct ModelSource {
  SharedBytes bytes;
  /// Empty where the model has no folder.
  onnx::ExternalFiles files;
};

/// Stands for everything that decides an engine, except the vendors' libraries, which its plan
/// names. Empty if the model cannot be read, which importing it then explains.
std::optional<std::string> engine_key(const ModelSource& model, const BuildOptions& options,
                                      const Backend& backend);

/// Stands for this build of Ingot on this device.
std::string machine_key(const Backend& backend);

}  // namespace ingot
