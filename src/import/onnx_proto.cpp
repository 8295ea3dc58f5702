#include "import/onnx_proto.h"

#include "import/wire.h"

namespace ingot::onnx {
namespace {

std::string standard_domain(const std::string& domain) { return domain == "ai.onnx" ? "" : domain; }

std::vector<Dimension> parse_shape(std::string_view message) {
  std::vector<Dimension> shape;
  for_each_field(message, [&](WireField& entry) {
    if (entry.number() != shape_field::dim) return;
    Dimension& dimension = shape.emplace_back();
    for_each_field(entry.bytes(), [&](WireField& field) {
      if (field.number() == shape_field::dim_name) dimension.name = field.string();
      if (field.number() != shape_field::dim_value) return;
      // Some exporters write -1 for a dynamic size.
      if (const int64_t size = field.integer(); size >= 0) dimension.size = size;
    });
  });
  return shape;
}

void parse_type(std::string_view message, ValueProto& value) {
  for_each_field(message, [&](WireField& kind) {
    if (kind.number() != type_field::tensor) return;
    for_each_field(kind.bytes(), [&](WireField& field) {
      if (field.number() == type_field::element_type) value.element_type = field.integer();
      if (field.number() == type_field::shape) value.shape = parse_shape(field.bytes());
    });
  });
}

ValueProto parse_value(std::string_view message) {
  ValueProto value;
  for_each_field(message, [&](WireField& field) {
    if (field.number() == value_field::name) value.name = field.string();
    if (field.number() == value_field::type) parse_type(field.bytes(), value);
  });
  return value;
}

NodeProto parse_node(std::string_view message) {
  NodeProto node;
  for_each_field(message, [&](WireField& field) {
    switch (field.number()) {
      case node_field::input: node.inputs.push_back(field.string()); break;
      case node_field::output: node.outputs.push_back(field.string()); break;
      case node_field::name: node.name = field.string(); break;
      case node_field::op_type: node.op_type = field.string(); break;
      case node_field::attribute: node.attributes.push_back(field.bytes()); break;
      case node_field::doc: node.doc = field.string(); break;
      case node_field::domain: node.domain = standard_domain(field.string()); break;
      default: break;
    }
  });
  return node;
}

void parse_graph(std::string_view message, ModelProto& model) {
  for_each_field(message, [&](WireField& field) {
    switch (field.number()) {
      case graph_field::node: model.nodes.push_back(parse_node(field.bytes())); break;
      case graph_field::initializer: model.initializers.push_back(field.bytes()); break;
      case graph_field::input: model.inputs.push_back(parse_value(field.bytes())); break;
      case graph_field::output: model.outputs.push_back(parse_value(field.bytes())); break;
      case graph_field::sparse: fail("it has sparse initializers, which are not supported");
      default: break;
    }
  });
}

void parse_opset(std::string_view message, ModelProto& model) {
  std::string domain;
  int64_t version = 0;
  for_each_field(message, [&](WireField& field) {
    if (field.number() == opset_field::domain) domain = standard_domain(field.string());
    if (field.number() == opset_field::version) version = field.integer();
  });
  model.opsets[domain] = version;
}

void refuse_look_alikes(std::string_view bytes) {
  static constexpr std::pair<std::string_view, const char*> signatures[] = {
      {"version https://git-lfs",
       "it is a Git LFS pointer. Run `git lfs pull` to fetch the real file"},
      {"\x89INGOT", "it is an Ingot engine, which is loaded, not built"},
      {"PK\x03\x04", "it is a ZIP archive, such as a PyTorch checkpoint. Export it to ONNX first"},
      {"\x1f\x8b", "it is compressed with gzip. Unpack it first"},
      {"<!DOCTYPE", "it is a web page. The download may have failed"},
      {"<!doctype", "it is a web page. The download may have failed"},
      {"<html", "it is a web page. The download may have failed"},
  };
  if (bytes.empty()) fail("it is empty");
  for (const auto& [start, reason] : signatures) {
    if (bytes.starts_with(start)) throw Error(reason);
  }
}

}  // namespace

ModelProto parse_model(std::string_view bytes) {
  ModelProto model;
  try {
    refuse_look_alikes(bytes);
    bool has_graph = false;
    for_each_field(bytes, [&](WireField& field) {
      if (field.number() == model_field::opset) parse_opset(field.bytes(), model);
      if (field.number() != model_field::graph) return;
      parse_graph(field.bytes(), model);
      has_graph = true;
    });
    if (!has_graph) fail("it holds no graph");
    if (model.opsets.empty()) fail("it names no opset");
  } catch (const Error& error) {
    fail("not a usable ONNX model: {}", error.what());
  }
  return model;
}

}  // namespace ingot::onnx
