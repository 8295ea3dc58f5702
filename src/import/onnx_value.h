// What a name in a model stands for: a tensor, a sequence, or an optional one of those. Graphs hold
// tensors only, so the other kinds end here.
#pragma once

#include "onnx/proto.h"
#include "ops/expr.h"

namespace ingot::onnx {

/// What all the tensors of a sequence have in common.
struct CommonShape {
  static CommonShape of(const Shape& shape);
  static CommonShape declared(const ValueProto& value);

  CommonShape joined(const CommonShape& other) const;
  bool operator==(const CommonShape&) const = default;

  bool has_tensors = false;
  /// -1 where they may differ. Absent if even their ranks may.
  std::optional<Ints> sizes;
};

struct OnnxValue {
  enum class Kind {
    tensor,
    /// A sequence of known length. It costs nothing, as each tensor is a value of its own.
    list,
    /// Any sequence, as `ops/control/sequence.h` describes.
    packed,
  };

  static OnnxValue of(Value* tensor) { return {Kind::tensor, {tensor}, tensor->type}; }
  /// A stand-in of the declared type, for an optional value that is not there.
  static OnnxValue absent(const ValueProto& declared, NodeBuilder& build);

  bool is_sequence() const { return kind != Kind::tensor; }
  /// Throws if it is a sequence or optional.
  Value* tensor() const;
  /// "a sequence of float32" and so on.
  std::string description() const;

  /// All the graph's values that it consists of.
  Values values() const;
  /// The same kind of item, made of values that it takes from the front of `source`.
  OnnxValue taking(std::span<Value* const>& source) const;
  /// With a list turned into a packed sequence.
  OnnxValue packed(NodeBuilder& build) const;
  /// Packed, and general enough to hold `other` too, which must be packed. Throws if they differ
  /// in type.
  OnnxValue widened_for(const OnnxValue& other, NodeBuilder& build) const;
  /// The content of an optional item. A run fails if that is absent.
  OnnxValue unwrapped(NodeBuilder& build) const;
  /// A packed sequence with one more tensor at its end.
  OnnxValue appended(Value* tensor, NodeBuilder& build) const;
  /// Two packed sequences end to end.
  OnnxValue followed_by(const OnnxValue& other, NodeBuilder& build) const;
  /// The number of tensors in a sequence.
  Dim length() const;

  Kind kind = Kind::tensor;
  /// The tensor, the list's tensors, or a packed sequence's elements and shapes.
  Values parts;
  DataType type = DataType::undefined;
  /// For a packed sequence.
  CommonShape common;
  /// A boolean scalar if the item is optional, else null.
  Value* presence = nullptr;
};

using OnnxValues = std::vector<OnnxValue>;

Values values_of(const OnnxValues& items);

}  // namespace ingot::onnx
