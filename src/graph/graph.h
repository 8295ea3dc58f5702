// The graph, and how to edit it. Nodes are added through `ops/node_builder.h`.
#pragma once

#include <deque>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/dim.h"
#include "graph/attributes.h"
#include "ingot/tensor.h"

namespace ingot {

class Operator;
struct Node;

/// The ONNX opset that every graph speaks.
constexpr int64_t graph_opset = 23;

/// What is known about a tensor before the model runs.
struct ValueInfo {
  DataType type = DataType::undefined;
  Shape shape;
  /// The content, if known. Weights may be held in a narrower floating-point type than `type`.
  std::optional<Tensor> constant;
  /// The content of a small integer tensor that depends on symbols.
  std::optional<Shape> sizes;

  static ValueInfo of(Tensor tensor);
  int64_t rank() const { return std::ssize(shape); }
  /// The content of an integer tensor, whether it is constant or symbolic.
  std::optional<Shape> known_integers() const;
  /// The value of a constant with one element.
  std::optional<double> known_scalar() const;
};

struct Value : ValueInfo {
  /// Counts up from 0 in order of creation.
  int id = 0;
  std::string name;
  /// Null for inputs and weights.
  Node* producer = nullptr;
  /// One entry for each use.
  std::vector<Node*> consumers;
  bool is_output = false;

  bool has_one_use() const { return consumers.size() == 1 && !is_output; }
};

/// Something that must hold of the sizes, and can only be checked once the symbols have values.
struct Requirement {
  enum class Kind { equal, broadcastable, at_least };
  Kind kind;
  Dim left;
  Dim right;
  /// What to say if it fails, with a `{}` for each of `shapes`.
  std::string message;
  std::vector<Shape> shapes;

  bool holds(const SymbolValues& symbols) const;
  std::string explain(const std::vector<Shape>& actual_shapes) const;
};

/// How far a node is exempt from the engine's precision. Each level includes those before it.
/// Engine files store these numbers.
enum class Exemption : uint8_t {
  none = 0,
  /// Its result is stored in FP32.
  fp32_result = 1,
  /// It reads its operands and weights in FP32, but may multiply in TF32.
  fp32_range = 2,
  fp32 = 3,
};

/// The node of the user's model that a node stands for.
struct Origin {
  std::string name;
  std::string op_type;
  Exemption exemption = Exemption::none;

  bool reads_fp32() const { return exemption >= Exemption::fp32_range; }
};

/// Whether any of them has one.
bool has_exemption(const std::vector<Origin>& origins);

/// `node "/head/MatMul" (MatMul)`.
std::string to_string(const Origin& origin);

struct Node {
  /// Ingot's own operators start with "ingot.".
  std::string op_type;
  Attributes attributes;
  std::shared_ptr<const Operator> op;
  Origin origin;
  /// An absent optional input is null.
  std::vector<Value*> inputs;
  std::vector<Value*> outputs;
  std::vector<Requirement> requirements;
  /// The inputs whose content decides the outputs' sizes, and is only known in a run.
  std::vector<size_t> size_deciding_inputs;
  std::list<Node>::iterator position;

  Value* input(size_t index) const { return index < inputs.size() ? inputs[index] : nullptr; }
  Value* output() const { return outputs.front(); }
  /// The operator, if it is a `T`.
  template <class T>
  const T* as() const {
    return dynamic_cast<const T*>(op.get());
  }
};

class Graph {
 public:
  struct Output {
    std::string name;
    Value* value;
  };

  Graph() = default;
  Graph(Graph&&) noexcept = default;
  Graph& operator=(Graph&&) = default;

  /// Producers come before their consumers.
  std::list<Node>& nodes() { return nodes_; }
  const std::list<Node>& nodes() const { return nodes_; }
  /// By id, including values that are no longer used.
  std::deque<Value>& values() { return values_; }
  const std::deque<Value>& values() const { return values_; }
  const std::vector<Value*>& inputs() const { return inputs_; }
  const std::vector<Output>& outputs() const { return outputs_; }
  /// Those of the inputs come first. The rest stand for sizes that depend on data.
  const Shape& symbols() const { return symbols_; }
  int input_symbol_count() const { return input_symbol_count_; }
  /// The last of the inputs' symbols, which no shape has; see `plan/lower/caches.h`.
  int spare_symbol_count() const { return spare_symbol_count_; }

  Dim add_symbol(std::string name);
  void add_spare_symbol(std::string name);
  Value* add_input(std::string name, DataType type, Shape shape);
  Value* add_constant(Tensor tensor);
  void add_output(std::string name, Value* value);
  /// Returns a new input with the name and place of `old`, whose uses the caller must then replace.
  Value* replace_input(Value* old, DataType type, Shape shape);
  /// Other uses of the output's old value stay.
  void replace_output(size_t index, Value* value);
  /// Links `node` in ahead of `before`, or at the end if that is null, and gives it outputs.
  Node& insert(Node node, std::vector<ValueInfo> outputs, Node* before);

  void set_input(Node& node, size_t index, Value* value);
  /// Moves every use of `from`, as a graph output too, to `to`.
  void replace_uses(Value* from, Value* to);
  /// Removes `node` if nothing uses it, then whatever only it used. Returns how many went.
  int remove_if_unused(Node& node);

 private:
  Value* add_value(ValueInfo info);

  std::list<Node> nodes_;
  std::deque<Value> values_;
  std::vector<Value*> inputs_;
  std::vector<Output> outputs_;
  Shape symbols_;
  int input_symbol_count_ = 0;
  int spare_symbol_count_ = 0;
};

}  // namespace ingot
