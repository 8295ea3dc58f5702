#include "core/parsed_layers.h"

#include <algorithm>
#include <fstream>

#include "core/network.h"

namespace ingot::tensorrt {

std::string layer_type_of_operator(const std::string& op_type) {
  static const std::pair<const char*, std::string> operators[] = {
      {"ACTIVATION",
       " Clip Elu Gelu HardSigmoid HardSwish LeakyRelu Mish Relu Selu Sigmoid Softplus Tanh "},
      {"CAST", " Cast "},
      {"CONCATENATION", " Concat "},
      {"CONSTANT", " Constant "},
      {"CONVOLUTION", " Conv "},
      {"DECONVOLUTION", " ConvTranspose "},
      {"ELEMENTWISE", " Add And Div Equal Greater Less Max Min Mul Or Pow Sub Sum "},
      {"GATHER", " Gather GatherElements GatherND "},
      {"IDENTITY", " Dropout Identity "},
      {"MATRIX_MULTIPLY", " Gemm MatMul "},
      {"NORMALIZATION", " GroupNormalization InstanceNormalization LayerNormalization "},
      {"POOLING", " AveragePool MaxPool "},
      {"REDUCE", " GlobalAveragePool ReduceMax ReduceMean ReduceMin ReduceSum "},
      {"RESIZE", " Resize Upsample "},
      {"SCALE", " BatchNormalization "},
      {"SHAPE", " Shape "},
      {"SHUFFLE", " Flatten Reshape Squeeze Transpose Unsqueeze "},
      {"SLICE", " Pad Slice Split "},
      {"SOFTMAX", " LogSoftmax Softmax "},
      {"TOPK", " ArgMax ArgMin TopK "},
      {"UNARY", " Abs Cos Erf Exp Floor Log Neg Not Reciprocal Sin Sqrt "}};
  for (const auto& [type_name, names] : operators) {
    if (names.find(' ' + op_type + ' ') != std::string::npos) return type_name;
  }
  return "PLUGIN";
}

void NetworkDefinition::parse(std::string_view onnx,
                              const std::optional<std::filesystem::path>& folder) {
  if (options.has_implicit_batch) {
    refuse("an ONNX model needs a network with the flag kEXPLICIT_BATCH");
  }
  ParsedModel parsed;
  parsed.bytes =
      std::make_shared<std::string>(folder ? with_external_data(onnx, *folder) : std::string(onnx));
  parsed.info = read_model_info(std::as_bytes(std::span(*parsed.bytes)), available_plugins(false));
  for (const TensorInfo& input : parsed.info.inputs) {
    if (std::ranges::count(inputs, input.name, &NetworkTensor::name) > 0) {
      refuse("the network already has an input called ", quote(input.name));
    }
  }
  add_model(parsed);
  note_change();
}

void NetworkDefinition::parse_file(const std::filesystem::path& path) {
  std::error_code error;
  std::string onnx(std::filesystem::is_regular_file(path, error) ? file_size(path) : 0, '\0');
  std::ifstream file(path, std::ios::binary);
  if (!file.read(onnx.data(), std::ssize(onnx)) || std::filesystem::is_directory(path, error)) {
    refuse("cannot read ", quote(path.string()), ": ", error ? error.message() : "it is no file");
  }
  try {
    parse(onnx, path.parent_path());
  } catch (const Error& cause) {
    refuse(quote(path.string()), ": ", cause.what());
  }
}

void NetworkDefinition::add_model(const ParsedModel& parsed) {
  ParsedModel& model = models.emplace_back(parsed);
  std::map<std::string, NetworkTensor*> by_name;
  for (const TensorInfo& info : model.info.inputs) {
    NetworkTensor& input = tensors.emplace_back(*this, info.name);
    input.input_shape = info.shape;
    input.wanted_type = visible_type(info.type);
    for (int64_t axis = 0; axis < std::ssize(info.shape); ++axis) {
      if (info.shape[axis] < 0) input.dimension_names[axis] = info.dimension_names[axis];
    }
    inputs.push_back(by_name[info.name] = &input);
    model.inputs.push_back(&input);
  }
  const auto tensor_called = [&](const std::string& tensor_name) -> NetworkTensor* {
    if (tensor_name.empty()) return nullptr;
    NetworkTensor*& tensor = by_name[tensor_name];
    if (tensor != nullptr) return tensor;
    tensor = &tensors.emplace_back(*this, tensor_name);
    tensor->model = &model;
    tensor->name_in_model = tensor_name;
    return tensor;
  };
  for (const ModelInfo::Node& node : model.info.nodes) {
    Layer& layer = layers.emplace_back(*this, nullptr);
    layer.op_type = node.op_type;
    layer.name = layer.name_in_model = node.name;
    for (const std::string& input : node.inputs) layer.inputs.push_back(tensor_called(input));
    for (const std::string& output : node.outputs) {
      if (!output.empty()) layer.outputs.push_back(tensor_called(output));
    }
  }
  for (const TensorInfo& output : model.info.outputs) mark_output(*tensor_called(output.name));
}

}  // namespace ingot::tensorrt
