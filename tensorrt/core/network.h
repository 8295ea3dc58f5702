// TensorRT's network: layers whose settings may change until the build.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <variant>

#include "core/basics.h"

namespace ingot::tensorrt {

class Layer;
class LayerCall;
class NetworkDefinition;
class Translation;
struct LayerKind;

/// Borrowed until the build has ended. A count of 0 means that there are none.
struct Weights {
  DataType type = DataType::float32;
  const void* values = nullptr;
  int64_t count = 0;
};

/// Enumerations and truth values are integers, with TensorRT's numbers; element types have Ingot's.
using Setting = std::variant<int64_t, float, Sizes, Floats, Weights, std::string>;
/// By the names that TensorRT's Python interface has for them.
using Settings = std::map<std::string, Setting>;

/// An ONNX model that has been parsed into a network.
struct ParsedModel {
  std::shared_ptr<const std::string> bytes;
  ModelInfo info;
  /// In the order of `info.inputs`.
  std::vector<const class NetworkTensor*> inputs;
};

class NetworkTensor {
 public:
  NetworkTensor(NetworkDefinition& owner, std::string first_name)
      : network(owner), name(std::move(first_name)) {}

  /// With an implicit batch, it leaves that out.
  Sizes shape();
  DataType type();
  bool is_input() const { return producer == nullptr && model == nullptr; }
  bool is_output() const;

  /// For inputs only.
  void set_shape(const Sizes& sizes);
  void set_dimension_name(int64_t axis, const std::string& dimension_name);
  void set_dynamic_range(float low, float high);
  /// It is the type in the caller's memory, if the tensor is or becomes an input or output.
  void set_type(DataType wanted);

  NetworkDefinition& network;
  std::string name;
  /// The layer and its output, unless the tensor is an input or comes from `model`.
  Layer* producer = nullptr;
  size_t output_index = 0;
  const ParsedModel* model = nullptr;
  std::string name_in_model;

  Sizes input_shape;
  std::map<int64_t, std::string> dimension_names;
  std::optional<DataType> wanted_type;
  std::optional<std::pair<float, float>> dynamic_range;
  /// A bit for each of TensorRT's formats. Only the first, which is row-major, can be served.
  uint32_t allowed_formats = 1;
  /// The object that stands for it in the C++ interface.
  std::shared_ptr<void> facade;
};

/// A plugin that was written for TensorRT, as a layer has it.
class LayerPlugin {
 public:
  virtual ~LayerPlugin() = default;
  virtual size_t output_count() const = 0;
  virtual std::vector<Network::Value> translate(LayerCall& call) const = 0;
};

class Layer {
 public:
  Layer(NetworkDefinition& owner, const LayerKind* layer_kind) : network(owner), kind(layer_kind) {}

  /// As in TensorRT's LayerType, such as "CONVOLUTION".
  std::string type_name() const;
  /// The default, if it has not been set.
  Setting get(const std::string& key) const;
  void set(const std::string& key, const Setting& value);
  void set_input(int64_t index, NetworkTensor& tensor);
  void set_output_type(int64_t index, std::optional<DataType> type);

  NetworkDefinition& network;
  /// Null for a node of a parsed model, which has no settings.
  const LayerKind* kind;
  std::string op_type;
  std::string name;
  /// Errors and pins know a parsed node by this, whatever it is called later.
  std::string name_in_model;
  std::string metadata;
  /// An absent one is null.
  std::vector<NetworkTensor*> inputs;
  std::vector<NetworkTensor*> outputs;
  Settings settings;
  std::optional<DataType> precision;
  std::map<int64_t, DataType> output_types;
  std::shared_ptr<const LayerPlugin> plugin;
  std::shared_ptr<void> facade;
};

class NetworkDefinition {
 public:
  struct Options {
    bool has_implicit_batch = false;
    bool is_strongly_typed = false;
    /// TensorRT 8 gives shapes, and a model's 64-bit inputs and outputs, as int32.
    bool has_int64 = true;
  };

  explicit NetworkDefinition(Options chosen);
  NetworkDefinition(const NetworkDefinition&) = delete;
  ~NetworkDefinition();

  NetworkTensor& add_input(const std::string& input_name, DataType type, const Sizes& shape);
  /// `type_name` is as in `Layer::type_name`. Shapes are checked only when they are asked for,
  /// since the settings that follow may change them.
  Layer& add_layer(const std::string& type_name, const std::vector<NetworkTensor*>& layer_inputs,
                   const Settings& settings, std::shared_ptr<const LayerPlugin> plugin = {});
  /// External weights are read from `folder` now, if there is one.
  void parse(std::string_view onnx, const std::optional<std::filesystem::path>& folder);
  void parse_file(const std::filesystem::path& path);
  void mark_output(NetworkTensor& tensor);
  void unmark_output(NetworkTensor& tensor);

  TensorInfo describe(const NetworkTensor& tensor);
  /// See `Options::has_int64`.
  DataType visible_type(DataType computed) const;
  /// Forgets the shapes that may depend on the layer, or all of them.
  void note_change(const Layer* layer = nullptr);
  /// Throws, and makes the build fail too: TensorRT's setters have no result to check.
  [[noreturn]] void refuse_setting(const std::string& reason);
  void check_owns(const NetworkTensor& tensor);

  const Options options;
  std::string name = "Unnamed Network 0";
  std::deque<Layer> layers;
  std::deque<NetworkTensor> tensors;
  std::deque<ParsedModel> models;
  std::vector<NetworkTensor*> inputs;
  std::vector<NetworkTensor*> outputs;
  std::optional<std::string> refused_setting;

 private:
  void add_model(const ParsedModel& parsed);

  /// It lasts while layers are only added, so that asking for each one's shape stays cheap.
  std::unique_ptr<Translation> shapes_;
};

}  // namespace ingot::tensorrt
