// One object of a plugin that was written for TensorRT, whatever its version and form.
#pragma once

#include "nvinfer/plugins/shape_formulas.h"

namespace ingot::tensorrt {

struct PluginIdentity {
  std::string name;
  std::string version;
  std::string name_space;

  auto operator<=>(const PluginIdentity&) const = default;
};

std::ostream& operator<<(std::ostream& stream, const PluginIdentity& identity);

/// Shapes are whole, with the batch.
struct PluginTensor {
  DataType type = DataType::undefined;
  Sizes shape;
  ShapeRange range;

  bool operator==(const PluginTensor& other) const {
    return type == other.type && shape == other.shape;
  }
};

struct PluginTensors {
  std::vector<PluginTensor> inputs;
  std::vector<PluginTensor> outputs;

  bool operator==(const PluginTensors&) const = default;
};

/// Its calls throw where the plugin fails.
class PluginObject {
 public:
  virtual ~PluginObject() = default;

  virtual PluginIdentity identity() const = 0;
  virtual size_t output_count() const = 0;
  virtual std::unique_ptr<PluginObject> clone() const = 0;

  // Building.

  virtual ShapeFormulas output_shapes(const std::vector<PluginTensor>& inputs) = 0;
  /// Whether it takes these types, row-major.
  virtual bool supports(const PluginTensors& tensors) = 0;
  /// For all shapes in the tensors' ranges. Returns the workspace that they need.
  virtual size_t configure(const PluginTensors& tensors) = 0;
  virtual std::string serialize() const = 0;

  // Running.

  virtual void initialize() = 0;
  /// An object for one execution context. It must not outlive this one.
  virtual std::unique_ptr<PluginObject> clone_for_context() = 0;
  virtual void run(const PluginTensors& tensors, const void* const* inputs, void* const* outputs,
                   void* workspace, cudaStream_t stream) = 0;
};

/// They take over a plugin, and throw if it is null.
std::unique_ptr<PluginObject> adopt(nv::IPluginV2* plugin);
std::unique_ptr<PluginObject> adopt(nv::IPluginV3* plugin);
std::unique_ptr<PluginObject> clone_of(const nv::IPluginV2& plugin);
std::unique_ptr<PluginObject> clone_of(nv::IPluginV3& plugin);
/// From what `serialize` gave.
std::unique_ptr<PluginObject> restore(nv::IPluginCreator& creator, const std::string& bytes);
std::unique_ptr<PluginObject> restore(nv::IPluginCreatorV3One& creator, const std::string& bytes);

/// The inputs and then the outputs. `skipped_axes` leaves out the batch.
std::vector<nv::PluginTensorDesc> descriptions_of(const PluginTensors& tensors,
                                                  size_t skipped_axes);
std::vector<nv::DynamicPluginTensorDesc> dynamic_descriptions_of(const PluginTensors& tensors);
/// Of the inputs and of the outputs.
std::pair<int32_t, int32_t> counts_of(const PluginTensors& tensors);
std::vector<nv::DataType> types_of(const std::vector<PluginTensor>& tensors);
std::vector<Sizes> shapes_of(const std::vector<PluginTensor>& tensors);

/// With the outputs that `formulas` give, in their ranges too.
PluginTensors with_outputs(std::vector<PluginTensor> inputs, const ShapeFormulas& formulas);
/// Throws unless `status` is 0.
void check_status(int32_t status, const char* call);
std::string text_or_empty(const char* text);

}  // namespace ingot::tensorrt
