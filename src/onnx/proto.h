// ONNX's protocol buffer messages, as far as Ingot reads and writes them.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/file.h"
#include "graph/attributes.h"

namespace ingot::onnx {

// Field numbers, from onnx.proto.
// clang-format off
namespace model_field { enum : uint32_t { ir_version = 1, producer = 2, graph = 7, opset = 8, function = 25 }; }
namespace opset_field { enum : uint32_t { domain = 1, version = 2 }; }
namespace graph_field {
enum : uint32_t { node = 1, name = 2, initializer = 5, input = 11, output = 12, sparse = 15 };
}
namespace node_field {
enum : uint32_t { input = 1, output = 2, name = 3, op_type = 4, attribute = 5, doc = 6, domain = 7, overload = 8,
                  opset = 18000 /* Ingot's own; see `embed_model`. */,
                  exemption = 18001 /* Only in engine files. */ };
}
namespace attribute_field {
enum : uint32_t {
  name = 1, f = 2, i = 3, s = 4, t = 5, g = 6, floats = 7, ints = 8, strings = 9, tp = 14,
  type = 20, reference = 21, sparse = 22
};
}
namespace attribute_type {
enum : int32_t { f = 1, i = 2, s = 3, t = 4, g = 5, floats = 6, ints = 7, strings = 8, sparse = 11 };
}
namespace tensor_field {
enum : uint32_t {
  dims = 1, type = 2, floats = 4, int32s = 5, int64s = 7, name = 8, raw = 9, doubles = 10,
  uint64s = 11, external = 13, location = 14
};
}
namespace entry_field { enum : uint32_t { key = 1, value = 2 }; }
namespace value_field { enum : uint32_t { name = 1, type = 2 }; }
namespace type_field {
enum : uint32_t { tensor = 1, sequence = 4, optional = 9, inner = 1, element_type = 1, shape = 2 };
}
namespace shape_field { enum : uint32_t { dim = 1, dim_value = 1, dim_name = 2 }; }
namespace function_field {
enum : uint32_t {
  name = 1, input = 4, output = 5, node = 7, opset = 9, domain = 10, defaults = 11, overload = 13
};
}
namespace sparse_field { enum : uint32_t { values = 1, indices = 2, dims = 3 }; }
// clang-format on

constexpr int64_t oldest_opset = 7;
constexpr int64_t newest_opset = 29;

/// Returns the whole of a file that holds external weights, given its name in the model.
using ExternalFiles = std::function<SharedBytes(const std::string& location)>;

struct Dimension {
  std::optional<int64_t> size;
  std::string name;
};

struct ValueProto {
  std::string name;
  /// Of the tensor, or of a sequence's tensors. 0 if the value is of another kind.
  int64_t element_type = 0;
  std::optional<std::vector<Dimension>> shape;
  bool is_sequence = false;
  bool is_optional = false;
};

struct GraphProto;

struct AttributeProto {
  std::string name;
  /// In a function: the caller's attribute that it stands for.
  std::string reference;
  /// Still encoded, so that unsupported operators are reported before their attributes are.
  std::string_view message;
  /// Whether `message` is a bare sparse tensor, as a sparse initializer is.
  bool is_sparse_tensor = false;
};

struct NodeProto {
  /// A node without a name goes by its first output's.
  const std::string& shown_name() const {
    return name.empty() && !outputs.empty() ? outputs[0] : name;
  }

  std::string name;
  std::string op_type;
  std::string domain;
  std::string doc;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<AttributeProto> attributes;
  /// The attributes that are graphs, which `attributes` leaves out.
  std::vector<GraphProto> subgraphs;
  std::string overload;
  /// That of the function or embedded model that it came from, if any.
  std::optional<int64_t> opset;
  int64_t exemption = 0;
};

struct GraphProto {
  /// For a subgraph, the name of the attribute that holds it.
  std::string attribute;
  std::vector<NodeProto> nodes;
  std::vector<std::string_view> initializers;
  std::vector<ValueProto> inputs;
  std::vector<ValueProto> outputs;
};

struct FunctionProto {
  /// A call that names all the inputs and outputs, and has the attributes' defaults.
  NodeProto signature;
  std::vector<NodeProto> nodes;
  std::map<std::string, int64_t> opsets;
};

struct ModelProto : GraphProto {
  std::map<std::string, int64_t> opsets;
  std::vector<FunctionProto> functions;
};

/// Calls `visit` with the graph, and then with every graph below it.
void for_each_graph(const GraphProto& graph, const std::function<void(const GraphProto&)>& visit);
/// What the node's attribute of the kind "type" declares, if it has one.
std::optional<ValueProto> type_attribute_of(const NodeProto& node);

/// The name in a tensor's message.
std::string name_of_tensor(std::string_view message);

/// The result points into `bytes`. Throws if they are not an ONNX model, saying what they are.
ModelProto parse_model(std::string_view bytes);

/// Decodes tensors and attributes. Raw data is used in place where it is aligned.
class TensorDecoder {
 public:
  TensorDecoder(SharedBytes model, ExternalFiles files)
      : model_(std::move(model)), files_(std::move(files)) {}

  std::pair<std::string, Tensor> tensor(std::string_view message) const;
  Attributes attributes(const NodeProto& node) const;

 private:
  Tensor densified(std::string_view sparse_tensor) const;

  SharedBytes model_;
  ExternalFiles files_;
};

}  // namespace ingot::onnx
