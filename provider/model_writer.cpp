#include "model_writer.h"

#include <algorithm>
#include <protozero/pbf_writer.hpp>
#include <random>
#include <set>

namespace ingot::provider {
namespace {

using protozero::pbf_writer;

// The numbers of onnx.proto's fields.
namespace field {
constexpr int model_ir_version = 1, model_graph = 7, model_opset = 8;
constexpr int opset_domain = 1, opset_version = 2;
constexpr int graph_node = 1, graph_initializer = 5, graph_input = 11, graph_output = 12;
constexpr int node_input = 1, node_output = 2, node_name = 3, node_op_type = 4, node_attribute = 5,
              node_domain = 7;
constexpr int attribute_name = 1, attribute_type = 20;
constexpr int tensor_dims = 1, tensor_type = 2, tensor_name = 8, tensor_raw_data = 9,
              tensor_external_data = 13, tensor_location = 14;
constexpr int entry_key = 1, entry_value = 2;
constexpr int value_name = 1, value_type = 2;
constexpr int type_tensor = 1, type_element = 1, type_shape = 2, shape_dim = 1, dim_value = 1,
              dim_name = 2;
}  // namespace field

/// An attribute's type code, and the field that holds its value.
struct AttributeKind {
  int type;
  int field;
};
constexpr AttributeKind one_float{1, 2}, one_int{2, 3}, one_string{3, 4}, one_tensor{4, 5},
    one_graph{5, 6};
constexpr AttributeKind floats{6, 7}, ints{7, 8}, strings{8, 9};

constexpr const char* weights_file = "weights";

Values without_absent(Values values) {
  std::erase_if(values, [](const Ort::ConstValueInfo& value) { return value == nullptr; });
  return values;
}

/// Null unless ONNX Runtime knows it to be a tensor.
const OrtTensorTypeAndShapeInfo* tensor_type_of(const Ort::ConstValueInfo& value) {
  const OrtTypeInfo* type = nullptr;
  if (!Ort::Status(Ort::GetApi().GetValueInfoTypeInfo(value, &type)).IsOK() || type == nullptr) {
    return nullptr;
  }
  const Ort::ConstTypeInfo known(type);
  if (known.GetONNXType() != ONNX_TYPE_TENSOR) return nullptr;
  return known.GetTensorTypeAndShapeInfo();
}

std::string value_bytes(const Ort::ConstValueInfo& value, bool with_shape) {
  std::string bytes;
  pbf_writer info(bytes);
  info.add_string(field::value_name, value.GetName());
  const Ort::ConstTensorTypeAndShapeInfo tensor(tensor_type_of(value));
  if (tensor == nullptr) return bytes;
  std::string type_bytes;
  pbf_writer type(type_bytes);
  type.add_int32(field::type_element, tensor.GetElementType());
  if (with_shape && tensor.HasShape()) {
    std::string shape_bytes;
    pbf_writer shape(shape_bytes);
    const std::vector<const char*> names = tensor.GetSymbolicDimensions();
    const std::vector<int64_t> sizes = tensor.GetShape();
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      pbf_writer size(shape, field::shape_dim);
      sizes[axis] >= 0 ? size.add_int64(field::dim_value, sizes[axis])
                       : size.add_string(field::dim_name, names[axis]);
    }
    type.add_message(field::type_shape, shape_bytes);
  }
  pbf_writer(info, field::value_type).add_message(field::type_tensor, type_bytes);
  return bytes;
}

void describe_tensor(const Ort::ConstValue& content, pbf_writer& tensor) {
  const auto type = content.GetTensorTypeAndShapeInfo();
  for (const int64_t size : type.GetShape()) tensor.add_int64(field::tensor_dims, size);
  tensor.add_int32(field::tensor_type, type.GetElementType());
}

std::string_view bytes_of(const Ort::ConstValue& content) {
  return {static_cast<const char*>(content.GetTensorRawData()), content.GetTensorSizeInBytes()};
}

std::string tensor_attribute_bytes(const Ort::ConstOpAttr& attribute) {
  Ort::Value content;
  Ort::ThrowOnError(attribute.GetTensorAttributeAsOrtValue(content));
  std::string bytes;
  pbf_writer tensor(bytes);
  describe_tensor(content.GetConst(), tensor);
  tensor.add_bytes(field::tensor_raw_data, std::string(bytes_of(content.GetConst())));
  return bytes;
}

void add_element(pbf_writer& to, int tag, int64_t value) { to.add_int64(tag, value); }
void add_element(pbf_writer& to, int tag, float value) { to.add_float(tag, value); }
void add_element(pbf_writer& to, int tag, const std::string& value) { to.add_bytes(tag, value); }

template <class Element>
void add_elements(pbf_writer& to, AttributeKind kind, const std::vector<Element>& elements) {
  to.add_int32(field::attribute_type, kind.type);
  for (const Element& element : elements) add_element(to, kind.field, element);
}

template <class Element>
std::vector<Element> single(const Ort::ConstOpAttr& attribute) {
  Element element{};
  Ort::ThrowOnError(attribute.GetValue(element));
  return {element};
}

template <class Element>
std::vector<Element> list(const Ort::ConstOpAttr& attribute) {
  std::vector<Element> elements;
  Ort::ThrowOnError(attribute.GetValueArray(elements));
  return elements;
}

void add_attribute(const Ort::ConstOpAttr& attribute, pbf_writer& to) {
  to.add_string(field::attribute_name, attribute.GetName());
  switch (attribute.GetType()) {
    case ORT_OP_ATTR_INT: return add_elements(to, one_int, single<int64_t>(attribute));
    case ORT_OP_ATTR_FLOAT: return add_elements(to, one_float, single<float>(attribute));
    case ORT_OP_ATTR_STRING: return add_elements(to, one_string, single<std::string>(attribute));
    case ORT_OP_ATTR_INTS: return add_elements(to, ints, list<int64_t>(attribute));
    case ORT_OP_ATTR_FLOATS: return add_elements(to, floats, list<float>(attribute));
    case ORT_OP_ATTR_STRINGS: return add_elements(to, strings, list<std::string>(attribute));
    case ORT_OP_ATTR_TENSOR:
      return add_elements(to, one_tensor, std::vector{tensor_attribute_bytes(attribute)});
    default:
      throw std::runtime_error("ONNX Runtime cannot hand over the attribute " +
                               attribute.GetName());
  }
}

std::filesystem::path new_private_folder() {
  std::random_device random;
  while (true) {
    const auto folder =
        std::filesystem::temp_directory_path() / ("ingot-" + std::to_string(random()));
    if (!std::filesystem::create_directory(folder)) continue;
    std::filesystem::permissions(folder, std::filesystem::perms::owner_all);
    return folder;
  }
}

}  // namespace

Values values_read_by(const Ort::ConstNode& node) {
  Values values = node.GetInputs();
  std::ranges::copy(node.GetImplicitInputs(), std::back_inserter(values));
  return without_absent(values);
}

Values values_written_by(const Ort::ConstNode& node) { return without_absent(node.GetOutputs()); }

std::string operator_name(const Ort::ConstNode& node) {
  const std::string domain = node.GetDomain();
  return (domain.empty() ? "" : domain + ".") + node.GetOperatorType();
}

bool is_numeric_tensor(const Ort::ConstValueInfo& value) {
  const Ort::ConstTensorTypeAndShapeInfo tensor(tensor_type_of(value));
  if (tensor == nullptr) return false;
  const ONNXTensorElementDataType type = tensor.GetElementType();
  // ONNX Runtime packs the smaller types, which Ingot's arrays do not.
  return ingot_element_bytes(type) > 0 && type < ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT4;
}

bool has_known_rank(const Ort::ConstValueInfo& value) {
  return Ort::ConstTensorTypeAndShapeInfo(tensor_type_of(value)).HasShape();
}

Border::Border(std::span<const Ort::ConstNode> nodes) {
  std::set<size_t> members;
  for (const Ort::ConstNode& node : nodes) members.insert(node.GetId());
  const auto is_outside = [&](const auto& user) { return !members.contains(user.node.GetId()); };
  std::set<std::string> known;
  for (const Ort::ConstNode& node : nodes) {
    for (const Ort::ConstValueInfo& value : values_read_by(node)) {
      if (!known.insert(value.GetName()).second) continue;
      (value.IsConstantInitializer() ? constants : inputs).push_back(value);
    }
    for (const Ort::ConstValueInfo& value : values_written_by(node)) {
      known.insert(value.GetName());
      if (value.IsGraphOutput() || std::ranges::any_of(value.GetConsumers(), is_outside)) {
        outputs.push_back(value);
      }
    }
  }
}

ModelWriter::ModelWriter(const Ort::ConstGraph& graph)
    : graph_(graph),
      folder_(new_private_folder()),
      weights_(folder_ / weights_file, std::ios::binary) {}

ModelWriter::~ModelWriter() {
  weights_.close();
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

std::string ModelWriter::initializer_bytes(const Ort::ConstValueInfo& value) {
  Ort::ConstValue content;
  Ort::ThrowOnError(value.GetInitializer(content));
  const std::string_view data = bytes_of(content);
  constexpr int64_t alignment = 64;
  const int64_t end = weights_.tellp();
  const auto [place, is_new] =
      offsets_.emplace(value, (end + alignment - 1) / alignment * alignment);
  if (is_new) weights_ << std::string(place->second - end, '\0') << data;

  std::string bytes;
  pbf_writer tensor(bytes);
  tensor.add_string(field::tensor_name, value.GetName());
  describe_tensor(content, tensor);
  const std::pair<const char*, std::string> entries[] = {{"location", weights_file},
                                                         {"offset", std::to_string(place->second)},
                                                         {"length", std::to_string(data.size())}};
  if (data.empty()) return bytes;
  for (const auto& [key, text] : entries) {
    pbf_writer entry(tensor, field::tensor_external_data);
    entry.add_string(field::entry_key, key);
    entry.add_string(field::entry_value, text);
  }
  tensor.add_int32(field::tensor_location, 1);
  return bytes;
}

std::string ModelWriter::node_bytes(const Ort::ConstNode& node) {
  std::string bytes;
  pbf_writer to(bytes);
  const auto add_names = [&](int tag, const Values& values) {
    for (const auto& value : values) to.add_string(tag, value != nullptr ? value.GetName() : "");
  };
  add_names(field::node_input, node.GetInputs());
  add_names(field::node_output, node.GetOutputs());
  to.add_string(field::node_name, node.GetName());
  to.add_string(field::node_op_type, node.GetOperatorType());
  to.add_string(field::node_domain, node.GetDomain());
  for (const Ort::ConstOpAttr& attribute : node.GetAttributes()) {
    if (attribute.GetType() == ORT_OP_ATTR_GRAPH) continue;
    pbf_writer part(to, field::node_attribute);
    add_attribute(attribute, part);
  }
  for (const auto& [name, graph] : node.GetSubgraphs()) {
    pbf_writer part(to, field::node_attribute);
    part.add_string(field::attribute_name, name);
    add_elements(part, one_graph, std::vector{subgraph_bytes(graph)});
  }
  return bytes;
}

std::string ModelWriter::graph_bytes(std::span<const Ort::ConstNode> nodes, const Values& inputs,
                                     const Values& constants, const Values& outputs) {
  std::string bytes;
  pbf_writer graph(bytes);
  for (const auto& node : nodes) graph.add_message(field::graph_node, node_bytes(node));
  for (const auto& value : constants)
    graph.add_message(field::graph_initializer, initializer_bytes(value));
  for (const auto& value : inputs) graph.add_message(field::graph_input, value_bytes(value, true));
  for (const auto& value : outputs)
    graph.add_message(field::graph_output, value_bytes(value, false));
  return bytes;
}

std::string ModelWriter::subgraph_bytes(const Ort::ConstGraph& graph) {
  Values constants = graph.GetInitializers();
  std::erase_if(constants, [](const auto& value) { return value.IsFromOuterScope(); });
  return graph_bytes(graph.GetNodes(), graph.GetInputs(), constants, graph.GetOutputs());
}

std::string ModelWriter::write(std::span<const Ort::ConstNode> nodes, const Border& border) {
  std::string bytes;
  pbf_writer model(bytes);
  model.add_int64(field::model_ir_version, graph_.GetOnnxIRVersion());
  for (const auto& [domain, version] : graph_.GetOperatorSets()) {
    pbf_writer opset(model, field::model_opset);
    opset.add_string(field::opset_domain, domain);
    opset.add_int64(field::opset_version, version);
  }
  model.add_message(field::model_graph,
                    graph_bytes(nodes, border.inputs, border.constants, border.outputs));
  const std::filesystem::path path = folder_ / "model.onnx";
  std::ofstream file(path, std::ios::binary);
  if (!(file << bytes).flush() || !weights_.flush()) {
    throw std::filesystem::filesystem_error("cannot write the model", path,
                                            {errno, std::generic_category()});
  }
  return path.string();
}

}  // namespace ingot::provider
