#include "onnx/proto.h"

#include <algorithm>

#include "core/limits.h"
#include "onnx/wire.h"
#include "ops/control/control.h"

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
    // Only a sequence may lie in an optional value, and nothing but tensors in a sequence.
    const bool is_optional = kind.number() == type_field::optional && !value.is_optional;
    if ((is_optional || kind.number() == type_field::sequence) && !value.is_sequence) {
      (is_optional ? value.is_optional : value.is_sequence) = true;
      for_each_field(kind.bytes(), [&](WireField& field) {
        if (field.number() == type_field::inner) parse_type(field.bytes(), value);
      });
    }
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

void parse_opset(std::string_view message, std::map<std::string, int64_t>& opsets) {
  std::string domain;
  int64_t version = 0;
  for_each_field(message, [&](WireField& field) {
    if (field.number() == opset_field::domain) domain = standard_domain(field.string());
    if (field.number() == opset_field::version) version = field.integer();
  });
  opsets[domain] = version;
}

NodeProto sparse_constant(std::string_view message) {
  NodeProto node{.op_type = "Constant", .attributes = {{"sparse_value", "", message, true}}};
  for_each_field(message, [&](WireField& field) {
    if (field.number() == sparse_field::values) node.outputs = {name_of_tensor(field.bytes())};
  });
  return node;
}

/// Keeps count of nodes and nesting.
class GraphParser {
 public:
  void parse_graph(std::string_view message, GraphProto& graph) {
    for_each_field(message, [&](WireField& field) {
      switch (field.number()) {
        case graph_field::node: graph.nodes.push_back(parse_node(field.bytes())); break;
        case graph_field::initializer: graph.initializers.push_back(field.bytes()); break;
        case graph_field::input: graph.inputs.push_back(parse_value(field.bytes())); break;
        case graph_field::output: graph.outputs.push_back(parse_value(field.bytes())); break;
        case graph_field::sparse: graph.nodes.push_back(sparse_constant(field.bytes())); break;
        default: break;
      }
    });
  }

  FunctionProto parse_function(std::string_view message) {
    FunctionProto function;
    NodeProto& signature = function.signature;
    for_each_field(message, [&](WireField& field) {
      switch (field.number()) {
        case function_field::name: signature.op_type = field.string(); break;
        case function_field::domain: signature.domain = standard_domain(field.string()); break;
        case function_field::overload: signature.overload = field.string(); break;
        case function_field::input: signature.inputs.push_back(field.string()); break;
        case function_field::output: signature.outputs.push_back(field.string()); break;
        case function_field::defaults: parse_attribute(field.bytes(), signature); break;
        case function_field::node: function.nodes.push_back(parse_node(field.bytes())); break;
        case function_field::opset: parse_opset(field.bytes(), function.opsets); break;
        default: break;
      }
    });
    return function;
  }

 private:
  void parse_attribute(std::string_view message, NodeProto& node) {
    AttributeProto attribute{.message = message};
    std::optional<std::string_view> graph;
    for_each_field(message, [&](WireField& field) {
      if (field.number() == attribute_field::name) attribute.name = field.string();
      if (field.number() == attribute_field::reference) attribute.reference = field.string();
      if (field.number() == attribute_field::g) graph = field.bytes();
    });
    if (!graph) return node.attributes.push_back(std::move(attribute));
    check_limit(&Limits::nesting, ++depth_, "the levels of subgraphs");
    node.subgraphs.push_back({attribute.name});
    parse_graph(*graph, node.subgraphs.back());
    --depth_;
  }

  NodeProto parse_node(std::string_view message) {
    check_limit(&Limits::nodes, ++node_count_, "the nodes");
    NodeProto node;
    for_each_field(message, [&](WireField& field) {
      switch (field.number()) {
        case node_field::input: node.inputs.push_back(field.string()); break;
        case node_field::output: node.outputs.push_back(field.string()); break;
        case node_field::name: node.name = field.string(); break;
        case node_field::op_type: node.op_type = field.string(); break;
        case node_field::attribute: parse_attribute(field.bytes(), node); break;
        case node_field::doc: node.doc = field.string(); break;
        case node_field::domain: node.domain = standard_domain(field.string()); break;
        case node_field::overload: node.overload = field.string(); break;
        case node_field::exemption: node.exemption = field.integer(); break;
        case node_field::opset:
          node.opset = std::clamp(field.integer(), oldest_opset, newest_opset);
          break;
        default: break;
      }
    });
    return node;
  }

  int64_t node_count_ = 0;
  int64_t depth_ = 0;
};

void refuse_look_alikes(std::string_view bytes) {
  static constexpr const char* pickle =
      "it is a Python pickle, such as an old PyTorch checkpoint. Export it to ONNX first";
  static constexpr std::pair<std::string_view, const char*> signatures[] = {
      {"version https://git-lfs",
       "it is a Git LFS pointer. Run `git lfs pull` to fetch the real file"},
      {"\x89INGOT", "it is an Ingot engine, which is loaded, not built"},
      {"PK\x03\x04", "it is a ZIP archive, such as a PyTorch checkpoint. Export it to ONNX first"},
      {"\x80\x02", pickle},
      {"\x80\x03", pickle},
      {"\x80\x04", pickle},
      {"\x80\x05", pickle},
      {"\x89HDF", "it is an HDF5 file, such as a Keras model. Export it to ONNX first"},
      {"GGUF", "it is a GGUF file. Export the model that it came from to ONNX"},
      {"\x1f\x8b", "it is compressed with gzip. Unpack it first"},
      {"<!DOCTYPE", "it is a web page. The download may have failed"},
      {"<!doctype", "it is a web page. The download may have failed"},
      {"<html", "it is a web page. The download may have failed"},
  };
  if (bytes.empty()) fail("it is empty");
  for (const auto& [start, reason] : signatures) {
    if (bytes.starts_with(start)) throw Error(reason);
  }
  // The length of a JSON header, in 64 bits, and the header's first character.
  if (bytes.size() > 8 && bytes.substr(4, 5) == std::string_view("\0\0\0\0{", 5)) {
    fail(
        "it is a safetensors file, which holds weights but no network. Load it into its PyTorch "
        "model, and export that to ONNX first");
  }
  if (bytes.size() > 8 && bytes.substr(4, 4) == "TFL3") {
    fail("it is a TensorFlow Lite model. Export it to ONNX first");
  }
}

}  // namespace

void for_each_graph(const GraphProto& graph, const std::function<void(const GraphProto&)>& visit) {
  visit(graph);
  for (const NodeProto& node : graph.nodes) {
    for (const GraphProto& subgraph : node.subgraphs) for_each_graph(subgraph, visit);
  }
}

std::optional<ValueProto> type_attribute_of(const NodeProto& node) {
  std::optional<ValueProto> declared;
  for (const AttributeProto& attribute : node.attributes) {
    for_each_field(attribute.message, [&](WireField& field) {
      if (field.number() != attribute_field::tp) return;
      declared = ValueProto();
      parse_type(field.bytes(), *declared);
    });
  }
  return declared;
}

std::string name_of_tensor(std::string_view message) {
  std::string name;
  for_each_field(message, [&](WireField& field) {
    if (field.number() == tensor_field::name) name = field.string();
  });
  return name;
}

ModelProto parse_model(std::string_view bytes) {
  ModelProto model;
  GraphParser parser;
  try {
    refuse_look_alikes(bytes);
    bool has_graph = false;
    for_each_field(bytes, [&](WireField& field) {
      if (field.number() == model_field::opset) parse_opset(field.bytes(), model.opsets);
      if (field.number() == model_field::function) {
        model.functions.push_back(parser.parse_function(field.bytes()));
      }
      if (field.number() != model_field::graph) return;
      parser.parse_graph(field.bytes(), model);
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
