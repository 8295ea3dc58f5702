// Operators that work on the bits of elements.
#include <algorithm>

#include "ops/math/elementwise.h"

namespace ingot {
namespace {

class BitCast final : public Operator {
 public:
  explicit BitCast(AttributeReader& attributes)
      : to_(type_attribute(attributes.take_required<int64_t>("to"))) {}

  void infer(Inference& inference) const override {
    const ValueInfo& x = inference.inputs[0];
    if (element_bits(x.type) != element_bits(to_)) fail("{} and {} differ in width", x.type, to_);
    inference.add_output(to_, x.shape);
  }

  void reference(InputTensors inputs, OutputTensors outputs) const override {
    std::copy_n(inputs[0].data<char>(), inputs[0].byte_count(), outputs[0].data<char>());
  }

 private:
  DataType to_;
};

/// Groups of digits along an axis are numbers, whose bits follow each other, lowest first.
class Packing : public Operator {
 public:
  explicit Packing(AttributeReader& attributes) : axis_(attributes.take_int("axis", -1)) {
    if (const auto bits = attributes.take<int64_t>("bits")) {
      if (*bits < 1 || *bits > 8) fail("bits is {}, not from 1 to 8", *bits);
      radix_ = int64_t{1} << *bits;
    } else {
      radix_ = attributes.take_required<int64_t>("radix");
      group_size_ = attributes.take_required<int64_t>("group_size");
      if (radix_ < 2 || radix_ > 256 || group_size_ < 1)
        fail("radix or group_size is out of range");
    }
    int64_t combinations = 1;
    for (int64_t i = 0; i < group_size_; ++i) combinations = checked_multiply(combinations, radix_);
    group_bits_ = static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(combinations - 1)));
  }

 protected:
  Dim word_count(const Dim& digits, DataType word) const {
    if (word != DataType::uint8 && word != DataType::uint32) {
      fail("the words must be uint8 or uint32, not {}", word);
    }
    const Dim bits = floor_div(digits + (group_size_ - 1), group_size_) * group_bits_;
    return floor_div(bits + (element_bits(word) - 1), element_bits(word));
  }

  Lanes lanes_of(const Tensor& tensor) const {
    return {tensor.shape(), checked_axis(axis_, std::ssize(tensor.shape()))};
  }

  /// The byte that holds one of a lane's bits.
  static int64_t byte_with(int64_t bit, const Lanes& words, int64_t lane, DataType type) {
    const int64_t word_bits = element_bits(type);
    return (words.index(lane, bit / word_bits) * word_bits + bit % word_bits) / 8;
  }

  int64_t axis_;
  int64_t radix_;
  int64_t group_size_ = 1;
  int64_t group_bits_;
};

class Pack final : public Packing {
 public:
  explicit Pack(AttributeReader& attributes)
      : Packing(attributes), word_(type_attribute(attributes.take_int("output_type", 2))) {}

  void infer(Inference& inference) const override {
    const ValueInfo& x = inference.inputs[0];
    if (x.type != DataType::uint8) fail("the input must be uint8, but is {}", x.type);
    Shape shape = x.shape;
    Dim& length = shape[checked_axis(axis_, x.rank())];
    length = word_count(length, word_);
    inference.add_output(word_, shape);
  }

  void reference(InputTensors inputs, OutputTensors outputs) const override {
    const Lanes digits = lanes_of(inputs[0]);
    const Lanes words = lanes_of(outputs[0]);
    auto* bytes = outputs[0].data<uint8_t>();
    std::fill_n(bytes, outputs[0].byte_count(), 0);
    for (int64_t lane = 0; lane < digits.count(); ++lane) {
      for (int64_t first = 0, bit = 0; first < digits.length; first += group_size_) {
        int64_t number = 0;
        for (int64_t i = std::min(first + group_size_, digits.length); i-- > first;) {
          const int64_t digit = inputs[0].data<uint8_t>()[digits.index(lane, i)];
          if (digit >= radix_) fail("the code {} is not below {}", digit, radix_);
          number = number * radix_ + digit;
        }
        for (int64_t k = 0; k < group_bits_; ++k, ++bit) {
          bytes[byte_with(bit, words, lane, word_)] |= (number >> k & 1) << bit % 8;
        }
      }
    }
  }

 private:
  DataType word_;
};

class Unpack final : public Packing {
 public:
  using Packing::Packing;

  void infer(Inference& inference) const override {
    const ValueInfo& x = inference.inputs[0];
    const size_t axis = checked_axis(axis_, x.rank());
    if (inference.list_length(1) != 1) fail("count must be a scalar");
    const Dim count = inference.integers(1).value_or(Shape(1)).front();
    Shape shape = x.shape;
    if (inference.size_deciding_inputs.empty()) {
      const std::string message = "the input {} does not hold count {}";
      inference.require_at_least(count, 0, message, {x.shape, {count}});
      inference.require_equal(word_count(count, x.type), shape[axis], message, {x.shape, {count}});
      shape[axis] = count;
    } else {
      shape[axis] = inference.unknown_shape(1)[0];
    }
    inference.add_output(DataType::uint8, shape);
  }

  void reference(InputTensors inputs, OutputTensors outputs) const override {
    const Lanes words = lanes_of(inputs[0]);
    const Lanes digits = lanes_of(outputs[0]);
    const auto* bytes = inputs[0].data<uint8_t>();
    for (int64_t lane = 0; lane < digits.count(); ++lane) {
      for (int64_t first = 0, bit = 0; first < digits.length; first += group_size_) {
        int64_t number = 0;
        for (int64_t k = 0; k < group_bits_; ++k, ++bit) {
          const int64_t byte = bytes[byte_with(bit, words, lane, inputs[0].type())];
          number |= (byte >> bit % 8 & 1) << k;
        }
        for (int64_t i = first; i < std::min(first + group_size_, digits.length); ++i) {
          outputs[0].data<uint8_t>()[digits.index(lane, i)] = number % radix_;
          number /= radix_;
        }
      }
    }
  }
};

const Registered<OperatorEntry> packing_operators{
    operator_entry<BitCast>("BitCast", 1, 1),
    operator_entry<Pack>("Pack", 1, 1),
    operator_entry<Unpack>("Unpack", 2, 2),
};

}  // namespace
}  // namespace ingot
