#include "onnx/writer.h"

#include <protozero/pbf_writer.hpp>

#include <algorithm>
#include <map>
#include <unordered_map>

#include "core/sub_byte_types.h"
#include "core/tensors.h"
#include "core/text.h"
#include "onnx/proto.h"

namespace ingot {
namespace {

using namespace onnx;  // NOLINT(google-build-using-namespace): the field numbers.
using Writer = protozero::pbf_writer;

constexpr int64_t ir_version = 11;

struct WeightFile {
  /// Tensors that share their memory, as the weights of an If's branches do, are stored once.
  uint64_t offset_of(const Tensor& tensor, const Tensor& packed_form) {
    const std::tuple identity{tensor.data<char>(), tensor.byte_count(), tensor.type()};
    const auto [entry, is_new] = offsets.try_emplace(identity);
    if (is_new) entry->second = store(bytes_of(packed_form));
    return entry->second;
  }

  const WeightSink& store;
  const std::string& name;
  std::map<std::tuple<const char*, size_t, DataType>, uint64_t> offsets;
};

void write_tensor_header(Writer& writer, const Tensor& tensor) {
  for (const int64_t size : tensor.shape()) writer.add_int64(tensor_field::dims, size);
  writer.add_int32(tensor_field::type, static_cast<int32_t>(tensor.type()));
}

void write_graph(const Graph& graph, WeightFile& weights, Writer& writer);

void write_attribute(Writer& node, const std::string& name, const Attribute& attribute,
                     WeightFile& weights) {
  Writer writer(node, node_field::attribute);
  writer.add_string(attribute_field::name, name);
  int32_t type = 0;
  if (const auto* integer = std::get_if<int64_t>(&attribute)) {
    type = attribute_type::i;
    writer.add_int64(attribute_field::i, *integer);
  } else if (const auto* real = std::get_if<float>(&attribute)) {
    type = attribute_type::f;
    writer.add_float(attribute_field::f, *real);
  } else if (const auto* string = std::get_if<std::string>(&attribute)) {
    type = attribute_type::s;
    writer.add_string(attribute_field::s, *string);
  } else if (const auto* integers = std::get_if<Ints>(&attribute)) {
    type = attribute_type::ints;
    for (const int64_t value : *integers) writer.add_int64(attribute_field::ints, value);
  } else if (const auto* reals = std::get_if<std::vector<float>>(&attribute)) {
    type = attribute_type::floats;
    for (const float value : *reals) writer.add_float(attribute_field::floats, value);
  } else if (const auto* strings = std::get_if<std::vector<std::string>>(&attribute)) {
    type = attribute_type::strings;
    for (const std::string& value : *strings) writer.add_string(attribute_field::strings, value);
  } else if (const auto* body = std::get_if<Subgraph>(&attribute)) {
    type = attribute_type::g;
    Writer inner(writer, attribute_field::g);
    write_graph(**body, weights, inner);
  } else if (const auto* tensor = std::get_if<Tensor>(&attribute)) {
    type = attribute_type::t;
    Writer inner(writer, attribute_field::t);
    write_tensor_header(inner, *tensor);
    const Tensor content = packed(*tensor);
    inner.add_bytes(tensor_field::raw, content.data<char>(), content.byte_count());
  }
  writer.add_int32(attribute_field::type, type);
}

class GraphWriter {
 public:
  GraphWriter(const Graph& graph, WeightFile& weights, Writer& writer, bool keeps_names)
      : graph_(graph), weights_(weights), writer_(writer), keeps_names_(keeps_names) {}

  void write() {
    choose_prefix();
    writer_.add_string(graph_field::name, "ingot");
    for (const Value* input : graph_.inputs()) {
      names_[input] = input->name;
      write_value(graph_field::input, input->name, *input);
    }
    for (const Node& node : graph_.nodes()) {
      const auto inputs = names_of(node.inputs);
      if (node.op_type.empty()) continue;
      write_node(node.op_type, node.origin, inputs, names_of(node.outputs), node.attributes);
    }
    for (const auto& [name, value] : graph_.outputs()) {
      if (name_of(value) != name) write_node("Identity", {}, {name_of(value)}, {name}, {});
      write_value(graph_field::output, name, *value);
    }
  }

 private:
  /// Inner tensors get names that no input or output can have.
  void choose_prefix() {
    const auto clashes = [&](const std::string& name) { return name.starts_with(prefix_); };
    while (std::ranges::any_of(graph_.inputs(), clashes, &Value::name) ||
           std::ranges::any_of(graph_.outputs(), clashes, &Graph::Output::name) ||
           (keeps_names_ && std::ranges::any_of(graph_.values(), clashes, &Value::name))) {
      prefix_ += "_";
    }
  }

  std::string name_of(const Value* value) {
    if (value == nullptr) return "";
    if (const auto found = names_.find(value); found != names_.end()) return found->second;
    const bool has_own_name = keeps_names_ && !value->name.empty();
    const std::string numbered = prefix_ + std::to_string(names_.size());
    std::string name = has_own_name ? value->name : numbered;
    names_[value] = name;
    if (value->producer != nullptr) return name;
    const Tensor& tensor = value->constant.value();
    const bool is_narrow = tensor.type() != value->type;
    write_initializer(is_narrow ? numbered + "n" : name, tensor);
    if (is_narrow) {
      write_node("Cast", {}, {numbered + "n"}, {name}, {{"to", static_cast<int64_t>(value->type)}});
    }
    return name;
  }

  std::vector<std::string> names_of(const std::vector<Value*>& values) {
    std::vector<std::string> names;
    names.reserve(values.size());
    for (const Value* value : values) names.push_back(name_of(value));
    return names;
  }

  void write_initializer(const std::string& name, const Tensor& tensor) {
    Writer writer(writer_, graph_field::initializer);
    write_tensor_header(writer, tensor);
    writer.add_string(tensor_field::name, name);
    const Tensor content = packed(tensor);
    if (!weights_.store)
      return writer.add_bytes(tensor_field::raw, content.data<char>(), content.byte_count());
    const std::pair<const char*, std::string> entries[] = {
        {"location", weights_.name},
        {"offset", std::to_string(weights_.offset_of(tensor, content))},
        {"length", std::to_string(content.byte_count())}};
    for (const auto& [key, value] : entries) {
      Writer entry(writer, tensor_field::external);
      entry.add_string(entry_field::key, key);
      entry.add_string(entry_field::value, value);
    }
    writer.add_int32(tensor_field::location, 1);
  }

  void write_node(const std::string& op_type, const Origin& origin,
                  const std::vector<std::string>& inputs, const std::vector<std::string>& outputs,
                  const Attributes& attributes) {
    Writer writer(writer_, graph_field::node);
    for (const std::string& name : inputs) writer.add_string(node_field::input, name);
    for (const std::string& name : outputs) writer.add_string(node_field::output, name);
    writer.add_string(node_field::name, origin.name);
    const size_t dot = op_type.rfind('.');
    writer.add_string(node_field::op_type, op_type.substr(dot + 1));
    for (const auto& [name, value] : attributes) {
      write_attribute(writer, name, value, weights_);
    }
    writer.add_string(node_field::doc, origin.op_type);
    if (origin.exemption != Exemption::none && !keeps_names_) {
      writer.add_int64(node_field::exemption, static_cast<int64_t>(origin.exemption));
    }
    if (dot != std::string::npos) writer.add_string(node_field::domain, op_type.substr(0, dot));
  }

  void write_value(uint32_t field, const std::string& name, const Value& value) {
    // Encoded apart, because protozero drops a nested message that is empty, as a scalar's is.
    std::string shape;
    Writer shape_writer(shape);
    for (const Dim& size : value.shape) {
      Writer dimension(shape_writer, shape_field::dim);
      if (size.is_static()) {
        dimension.add_int64(shape_field::dim_value, size.value());
      } else {
        dimension.add_string(shape_field::dim_name, to_string(size));
      }
    }
    Writer writer(writer_, field);
    writer.add_string(value_field::name, name);
    Writer type(writer, value_field::type);
    Writer tensor(type, type_field::tensor);
    tensor.add_int32(type_field::element_type, static_cast<int32_t>(value.type));
    tensor.add_message(type_field::shape, shape);
  }

  const Graph& graph_;
  WeightFile& weights_;
  Writer& writer_;
  bool keeps_names_;
  std::string prefix_ = "t";
  std::unordered_map<const Value*, std::string> names_;
};

void write_graph(const Graph& graph, WeightFile& weights, Writer& writer) {
  GraphWriter(graph, weights, writer, false).write();
}

std::string write_model(const Graph& graph, const WeightSink& store_weights,
                        const std::string& weights_file, bool keeps_names) {
  std::string bytes;
  Writer model(bytes);
  model.add_int64(model_field::ir_version, ir_version);
  model.add_string(model_field::producer, "ingot");
  {
    Writer writer(model, model_field::graph);
    WeightFile weights{store_weights, weights_file, {}};
    GraphWriter(graph, weights, writer, keeps_names).write();
  }
  const std::pair<const char*, int64_t> opsets[] = {{"", graph_opset}, {"ingot", 1}};
  for (const auto& [domain, version] : opsets) {
    Writer opset(model, model_field::opset);
    opset.add_string(opset_field::domain, domain);
    opset.add_int64(opset_field::version, version);
  }
  return bytes;
}

}  // namespace

std::string write_onnx(const Graph& graph, const WeightSink& store_weights,
                       const std::string& weights_file) {
  return write_model(graph, store_weights, weights_file, false);
}

std::string write_onnx_with_names(const Graph& graph) { return write_model(graph, {}, {}, true); }

}  // namespace ingot
