#include "onnx/embedding.h"

#include <protozero/pbf_writer.hpp>

#include "core/sub_byte_types.h"
#include "core/tensors.h"
#include "onnx/external_data.h"
#include "onnx/wire.h"

namespace ingot::onnx {
namespace {

void add_field(std::string& message, uint32_t number, std::string_view bytes) {
  protozero::pbf_writer(message).add_bytes(number, bytes.data(), bytes.size());
}

/// A copy of `message`. `edit` gives the new content of each field that it reads.
template <class Edit>
std::string edited(std::string_view message, const Edit& edit) {
  std::string result;
  for_each_field(message, [&](WireField& field) {
    const uint32_t number = field.number();
    const std::string content = edit(field);
    if (field.was_read()) {
      add_field(result, number, content);
    } else {
      result += field.encoded();
    }
  });
  return result;
}

/// Copies graphs, down to the tensors in their nodes' attributes.
struct GraphCopier {
  std::string name(WireField& field) const {
    const std::string old = field.string();
    const auto found = new_names.find(old);
    return found == new_names.end() ? old : found->second;
  }

  std::string tensor(std::string_view message) const {
    std::string copy;
    if (is_external(message)) {
      const auto [own_name, content] = TensorDecoder({}, files).tensor(message);
      protozero::pbf_writer writer(copy);
      for (const int64_t size : content.shape()) writer.add_int64(tensor_field::dims, size);
      writer.add_int32(tensor_field::type, static_cast<int32_t>(content.type()));
      add_field(copy, tensor_field::name, own_name);
      add_field(copy, tensor_field::raw, bytes_of(packed(content)));
      message = copy;
    }
    return edited(message, [&](WireField& field) {
      return field.number() == tensor_field::name ? name(field) : "";
    });
  }

  std::string sparse_tensor(std::string_view message) const {
    return edited(message, [&](WireField& field) {
      return field.number() == sparse_field::dims ? "" : tensor(field.bytes());
    });
  }

  std::string attribute(std::string_view message) const {
    return edited(message, [&](WireField& field) -> std::string {
      switch (field.number()) {
        case attribute_field::t: return tensor(field.bytes());
        case attribute_field::sparse: return sparse_tensor(field.bytes());
        case attribute_field::g:
          return edited(field.bytes(), [&](WireField& part) { return graph_part(part); });
        default: return {};
      }
    });
  }

  std::string node(std::string_view message) const {
    std::string copy = edited(message, [&](WireField& field) -> std::string {
      switch (field.number()) {
        case node_field::input:
        case node_field::output: return name(field);
        case node_field::attribute: return attribute(field.bytes());
        default: return {};
      }
    });
    if (opset) protozero::pbf_writer(copy).add_int64(node_field::opset, *opset);
    return copy;
  }

  std::string graph_part(WireField& field) const {
    switch (field.number()) {
      case graph_field::node: return node(field.bytes());
      case graph_field::initializer: return tensor(field.bytes());
      case graph_field::sparse: return sparse_tensor(field.bytes());
      case graph_field::input:
      case graph_field::output:
        return edited(field.bytes(), [&](WireField& part) {
          return part.number() == value_field::name ? name(part) : "";
        });
      default: return {};
    }
  }

  std::string function(std::string_view message) const {
    // A function's names are its own.
    const GraphCopier inner{{}, files, opset};
    return edited(message, [&](WireField& field) {
      return field.number() == function_field::node ? inner.node(field.bytes()) : "";
    });
  }

  /// Readers merge the graphs of one model. Each part goes into one of its own, because a single
  /// field cannot hold over 4 GB.
  void append_graph(std::string_view graph, bool has_boundary, std::string& model) const {
    for_each_field(graph, [&](WireField& field) {
      const uint32_t number = field.number();
      if (!has_boundary && (number == graph_field::input || number == graph_field::output)) return;
      const std::string content = graph_part(field);
      if (!field.was_read()) return;
      std::string part;
      add_field(part, number, content);
      add_field(model, model_field::graph, part);
    });
  }

  NewNames new_names;
  ExternalFiles files;
  std::optional<int64_t> opset;
};

}  // namespace

std::string with_external_data_inside(std::string_view model, const ExternalFiles& files) {
  const GraphCopier copier{.files = files};
  std::string result;
  for_each_field(model, [&](WireField& field) {
    if (field.number() == model_field::graph) {
      copier.append_graph(field.bytes(), true, result);
    } else if (field.number() == model_field::function) {
      add_field(result, model_field::function, copier.function(field.bytes()));
    } else {
      result += field.encoded();
    }
  });
  return result;
}

void embed_model(std::string_view model, const NewNames& new_names, std::string& host) {
  const auto opsets = parse_model(model).opsets;
  GraphCopier copier{new_names};
  if (opsets.contains("")) copier.opset = opsets.at("");
  for_each_field(model, [&](WireField& field) {
    if (field.number() == model_field::graph) {
      copier.append_graph(field.bytes(), false, host);
    } else if (field.number() == model_field::function) {
      add_field(host, model_field::function, copier.function(field.bytes()));
    }
  });
}

std::set<std::string> names_in_main_graph(const ModelProto& model) {
  std::set<std::string> names;
  for (const ValueProto& input : model.inputs) names.insert(input.name);
  for (const std::string_view tensor : model.initializers) names.insert(name_of_tensor(tensor));
  for (const NodeProto& node : model.nodes) names.insert(node.outputs.begin(), node.outputs.end());
  names.erase("");
  return names;
}

}  // namespace ingot::onnx
