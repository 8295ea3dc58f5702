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
namespace model_field { enum : uint32_t { ir_version = 1, producer = 2, graph = 7, opset = 8 }; }
namespace opset_field { enum : uint32_t { domain = 1, version = 2 }; }
namespace graph_field {
enum : uint32_t { node = 1, name = 2, initializer = 5, input = 11, output = 12, sparse = 15 };
}
namespace node_field {
enum : uint32_t { input = 1, output = 2, name = 3, op_type = 4, attribute = 5, doc = 6, domain = 7 };
}
namespace attribute_field {
enum : uint32_t { name = 1, f = 2, i = 3, s = 4, t = 5, floats = 7, ints = 8, type = 20 };
}
namespace attribute_type { enum : int32_t { f = 1, i = 2, s = 3, t = 4, floats = 6, ints = 7 }; }
namespace tensor_field {
enum : uint32_t {
  dims = 1, type = 2, floats = 4, int32s = 5, int64s = 7, name = 8, raw = 9, doubles = 10,
  uint64s = 11, external = 13, location = 14
};
}
namespace entry_field { enum : uint32_t { key = 1, value = 2 }; }
namespace value_field { enum : uint32_t { name = 1, type = 2 }; }
namespace type_field { enum : uint32_t { tensor = 1, element_type = 1, shape = 2 }; }
namespace shape_field { enum : uint32_t { dim = 1, dim_value = 1, dim_name = 2 }; }
// clang-format on

/// Returns the whole of a file that holds external weights, given its name in the model.
using ExternalFiles = std::function<SharedBytes(const std::string& location)>;

/// Opens files below `folder`, and refuses names that lead out of it.
ExternalFiles files_below(const std::filesystem::path& folder);

struct Dimension {
  std::optional<int64_t> size;
  std::string name;
};

struct ValueProto {
  std::string name;
  /// 0 if the value is not a tensor.
  int64_t element_type = 0;
  std::optional<std::vector<Dimension>> shape;
};

struct NodeProto {
  std::string name;
  std::string op_type;
  std::string domain;
  std::string doc;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  /// Still encoded, so that unsupported operators are reported before their attributes are.
  std::vector<std::string_view> attributes;
};

struct ModelProto {
  std::map<std::string, int64_t> opsets;
  std::vector<NodeProto> nodes;
  std::vector<std::string_view> initializers;
  std::vector<ValueProto> inputs;
  std::vector<ValueProto> outputs;
};

/// The result points into `bytes`. Throws if they are not an ONNX model, saying what they are.
ModelProto parse_model(std::string_view bytes);

/// The files that hold the model's external weights.
std::set<std::string> external_locations(const ModelProto& model);

/// Decodes tensors and attributes. Raw data is used in place where it is aligned.
class TensorDecoder {
 public:
  TensorDecoder(SharedBytes model, ExternalFiles files)
      : model_(std::move(model)), files_(std::move(files)) {}

  std::pair<std::string, Tensor> tensor(std::string_view message) const;
  Attributes attributes(const NodeProto& node) const;

 private:
  SharedBytes model_;
  ExternalFiles files_;
};

}  // namespace ingot::onnx
