// What every operator provides: a shape rule and a plain reference kernel.
#pragma once

#include <functional>
#include <limits>
#include <span>

#include "core/registry.h"
#include "core/tensors.h"
#include "core/text.h"
#include "graph/graph.h"

namespace ingot {

/// An absent optional input is a tensor without a type.
using InputTensors = std::span<const Tensor>;
using OutputTensors = std::span<Tensor>;

/// What is known about a node's inputs: at build time, or in full during a run.
class InputInfos {
 public:
  explicit InputInfos(const std::vector<Value*>& values) : infos_(values.begin(), values.end()) {}
  explicit InputInfos(std::vector<std::optional<ValueInfo>> infos);
  explicit InputInfos(InputTensors tensors);
  InputInfos(const InputInfos&) = delete;

  size_t size() const { return infos_.size(); }
  bool has(size_t index) const { return index < size() && infos_[index] != nullptr; }
  const ValueInfo& operator[](size_t index) const;

 private:
  void point_at_owned();

  std::vector<std::optional<ValueInfo>> owned_;
  std::vector<const ValueInfo*> infos_;
};

/// Collects what a shape rule finds out about one node.
class Inference {
 public:
  Inference(const InputInfos& input_infos, size_t wanted_outputs, std::function<Dim()> new_symbol)
      : inputs(input_infos), output_count(wanted_outputs), new_symbol_(std::move(new_symbol)) {}

  /// The content of an input that decides the outputs' sizes. If it is not known yet, the rule
  /// gives `unknown_shape`s, and is asked again during the run.
  std::optional<Shape> integers(size_t input);
  const Tensor* content(size_t input);
  Shape unknown_shape(size_t rank);
  /// The number of elements in an input that lists something, such as axes.
  int64_t list_length(size_t input) const;

  /// These throw now if the sizes are static, and otherwise leave the check to the run.
  /// `message` has a `{}` for each of `shapes`.
  void require_equal(const Dim& a, const Dim& b, std::string message, std::vector<Shape> shapes);
  void require_at_least(const Dim& a, const Dim& b, std::string message, std::vector<Shape> shapes);
  /// `shown` are the shapes for the message, where they are not `a` and `b` themselves.
  Shape broadcast(const Shape& a, const Shape& b, std::vector<Shape> shown = {});
  void require_broadcast_to(const Shape& from, const Shape& to);
  /// Errors call the input `name`.
  void require_shape(size_t input, const Shape& wanted, std::string_view name);
  void require_same_type(size_t first, size_t second) const;
  void require_floating(size_t input) const;
  void require_index_type(size_t input) const;

  ValueInfo& add_output(DataType type, Shape shape);

  const InputInfos& inputs;
  const size_t output_count;
  std::vector<ValueInfo> outputs;
  std::vector<Requirement> requirements;
  std::vector<size_t> size_deciding_inputs;

 private:
  void require(Requirement requirement);

  std::function<Dim()> new_symbol_;
};

constexpr size_t any_number = std::numeric_limits<size_t>::max();

class Operator {
 public:
  virtual ~Operator() = default;

  virtual void infer(Inference& inference) const = 0;
  /// `outputs` come with the shapes that `infer` gave.
  virtual void reference(InputTensors inputs, OutputTensors outputs) const = 0;
  /// How many leading inputs are only rearranged, never computed with.
  virtual size_t moved_inputs() const { return 0; }
  /// Whether equal inputs can give different results, so that every run has to compute them.
  virtual bool is_random() const { return false; }
};

/// Each source file lists its operators in a `Registered<OperatorEntry>`.
struct OperatorEntry {
  const char* op_type;
  size_t min_inputs;
  size_t max_inputs;
  std::function<std::shared_ptr<Operator>(AttributeReader&)> parse;
};

using OperatorTable = std::vector<OperatorEntry>;

/// The entry for an operator that is constructed from its attributes and then `extra`.
template <class T, class... Extra>
OperatorEntry operator_entry(const char* op_type, size_t min_inputs, size_t max_inputs,
                             Extra... extra) {
  return {op_type, min_inputs, max_inputs,
          [=](AttributeReader& attributes) -> std::shared_ptr<Operator> {
            if constexpr (std::is_default_constructible_v<T>) {
              return std::shared_ptr<Operator>(new T);
            } else {
              return std::shared_ptr<Operator>(new T(attributes, extra...));
            }
          }};
}

/// Null for an operator that graphs do not have.
const OperatorEntry* find_operator(const std::string& op_type);
std::vector<std::string> operator_names();

/// Turns a negative axis into its positive twin. Throws if it is out of range.
size_t checked_axis(int64_t axis, int64_t rank);
/// One flag for each axis. Throws if an axis is listed twice.
std::vector<bool> axis_flags(const Ints& axes, int64_t rank);

/// A tensor seen as [outer, length, inner] around one axis. A lane runs along that axis.
struct Lanes {
  Lanes(const Ints& shape, size_t axis);

  int64_t count() const { return outer * inner; }
  int64_t index(int64_t lane, int64_t position) const {
    return (lane / inner * length + position) * inner + lane % inner;
  }

  int64_t outer;
  int64_t length;
  int64_t inner;
};

}  // namespace ingot
