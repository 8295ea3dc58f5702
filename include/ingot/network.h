// Defining a model in code, without an ONNX file.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "ingot/build.h"

namespace ingot {

class Network;

/// Compiles the network, with its own plugins and those of the options.
INGOT_API Engine build(const Network& network, const BuildOptions& options = {});

/// A model that is written in code, with ONNX's operators at opset 23 and with plugins. Each call
/// checks its types and shapes, and changes nothing if it throws.
class INGOT_API Network {
 public:
  /// A tensor of one network. A default one stands for an absent optional input.
  class Value {
    friend class Network;
    uint64_t network_ = 0;
    size_t number_ = 0;
  };

  /// A number, or the name of a dynamic size. As in ONNX models, sizes with one name must be
  /// equal only where an operator relates them.
  using Size = std::variant<int64_t, std::string>;
  using Attribute =
      std::variant<int64_t, float, std::string, std::vector<int64_t>, std::vector<float>, Tensor>;
  using Attributes = std::map<std::string, Attribute>;

  explicit Network(Plugins plugins = {});
  Network(Network&& other) noexcept;
  Network& operator=(Network&& other) noexcept;
  ~Network();

  Value add_input(const std::string& name, DataType type, const std::vector<Size>& shape);
  /// Copies the elements.
  Value add_constant(const TensorView& content);
  /// Adds an operator or a plugin, and returns its first output. Errors and profiles show `name`.
  Value add(const std::string& op_type, const std::vector<Value>& inputs,
            const Attributes& attributes = {}, const std::string& name = {});
  std::vector<Value> add_with_outputs(size_t output_count, const std::string& op_type,
                                      const std::vector<Value>& inputs,
                                      const Attributes& attributes = {},
                                      const std::string& name = {});
  /// Adds a whole ONNX model, which reads `inputs` in place of its own. Their shapes need not be
  /// those that it declares. Returns all of its tensors, inner ones too, by name.
  std::map<std::string, Value> add_model(std::shared_ptr<const std::string> model,
                                         const std::map<std::string, Value>& inputs);
  void add_output(const std::string& name, Value value);
  /// The name by which calibration caches and `extra_outputs` know an inner tensor.
  void set_name(Value value, const std::string& name);

  /// Its type and shape.
  TensorInfo describe(Value value) const;
  const Plugins& plugins() const;
  /// The network as an ONNX file, with its weights. It throws if a model has been added.
  std::vector<std::byte> to_onnx() const;

 private:
  friend INGOT_API Engine build(const Network& network, const BuildOptions& options);

  class State;
  State& state() const;
  std::unique_ptr<State> state_;
};

/// The ONNX model for `Network::add_model`, with the external weights that it keeps below `folder`
/// inside. The result does not depend on any file.
INGOT_API std::string with_external_data(std::string_view model,
                                         const std::filesystem::path& folder);

struct DetectionOptions {
  /// A detection's score is above this.
  float score_threshold = 0.25F;
  /// Of two boxes of one class that overlap by more than this, the weaker is dropped.
  float iou_threshold = 0.45F;
  int max_detections = 100;
};

/// Reads a YOLO detector from Darknet's .cfg and .weights files. Its input is "images", and its
/// outputs are "count", "boxes", "scores" and "classes". docs/detectors.md describes them.
INGOT_API Network read_darknet(const std::filesystem::path& cfg,
                               const std::filesystem::path& weights,
                               const DetectionOptions& options = {});

}  // namespace ingot
