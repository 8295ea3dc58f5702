// Writes some of ONNX Runtime's nodes as an ONNX file, which is what Ingot reads.
#pragma once

#include <filesystem>
#include <fstream>
#include <map>
#include <span>

#include "handles.h"

namespace ingot::provider {

using Nodes = std::vector<Ort::ConstNode>;
using Values = std::vector<Ort::ConstValueInfo>;

/// With those that its subgraphs read, and without absent ones.
Values values_read_by(const Ort::ConstNode& node);
Values values_written_by(const Ort::ConstNode& node);
/// As Ingot names it: operators of other domains start with the domain and a dot.
std::string operator_name(const Ort::ConstNode& node);
bool is_numeric_tensor(const Ort::ConstValueInfo& value);
bool has_known_rank(const Ort::ConstValueInfo& value);

/// What crosses the border of some nodes.
struct Border {
  explicit Border(std::span<const Ort::ConstNode> nodes);

  Values inputs;
  Values constants;
  Values outputs;
};

/// Its files lie in a temporary folder. All its models share one file of weights.
class ModelWriter {
 public:
  explicit ModelWriter(const Ort::ConstGraph& graph);
  ModelWriter(const ModelWriter&) = delete;
  ~ModelWriter();

  /// Replaces the last model, and returns the path.
  std::string write(std::span<const Ort::ConstNode> nodes, const Border& border);

 private:
  std::string graph_bytes(std::span<const Ort::ConstNode> nodes, const Values& inputs,
                          const Values& constants, const Values& outputs);
  std::string subgraph_bytes(const Ort::ConstGraph& graph);
  std::string node_bytes(const Ort::ConstNode& node);
  std::string initializer_bytes(const Ort::ConstValueInfo& value);

  Ort::ConstGraph graph_;
  std::filesystem::path folder_;
  std::ofstream weights_;
  std::map<const OrtValueInfo*, int64_t> offsets_;
};

}  // namespace ingot::provider
