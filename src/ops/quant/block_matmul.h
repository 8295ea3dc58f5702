// A linear layer whose weights are stored in 2, 4 or 8 bits, with a scale for each block of them.
#pragma once

#include "ops/composite.h"

namespace ingot {

struct BlockQuantization {
  static bool has_bits(int64_t bits) { return bits == 2 || bits == 4 || bits == 8; }

  Attributes attributes() const;
  int64_t blocks() const { return (depth - 1) / block_size + 1; }
  /// Of one column's codes, and of its zero points where those are packed.
  int64_t code_bytes() const { return bytes_for(checked_multiply(blocks(), block_size)); }
  int64_t zero_point_bytes() const { return bytes_for(blocks()); }
  int64_t bytes_for(int64_t count) const { return (count - 1) / (8 / bits) + 1; }
  /// Puts the low bits of `code` into its place in a row of packed codes, which must be zero there.
  void pack(int code, uint8_t* row, int64_t index) const {
    const int64_t bit = index * bits;
    row[bit / 8] |= (code & ((1 << bits) - 1)) << (bit % 8);
  }

  /// K, the length of a column of weights. Its last block may be short.
  int64_t depth = 0;
  int64_t bits = 4;
  int64_t block_size = 0;
  /// The 16-bit type that the build's precision rounds FP32 weights to, if any.
  DataType rounded_to = DataType::undefined;
  /// Whether a kernel may round A to 8 bits, with a scale for each 32 elements.
  bool allows_8_bit_activations = false;
};

/// Reads the constant inputs of a `BlockQuantizedMatMul`.
class BlockWeightsView {
 public:
  BlockWeightsView(const BlockQuantization& format, const InputInfos& inputs);

  int64_t columns() const { return codes_.shape()[0]; }
  const uint8_t* codes(int64_t column) const {
    return codes_.data<uint8_t>() + column * codes_.shape()[1];
  }
  int code_at(const uint8_t* packed, int64_t index) const {
    const int64_t bit = index * bits_;
    return packed[bit >> 3] >> (bit & 7) & ((1 << bits_) - 1);
  }
  float scale(int64_t column, int64_t block) const {
    return scales_.data<float>()[column * scales_.shape()[1] + block];
  }
  float zero_point(int64_t column, int64_t block) const;

 private:
  int64_t bits_;
  Tensor codes_;
  Tensor scales_;
  Tensor zero_points_;
};

/// ingot.BlockQuantizedMatMul: A [..., K] times the weights (code - zero point) * scale, [K, N].
///
/// All inputs but A are constants with a row for each of the N columns. Codes are unsigned and
/// packed into bytes, the lowest bits first, as MatMulNBits has them.
class BlockQuantizedMatMul final : public CompositeOperator, public BlockQuantization {
 public:
  static constexpr const char* op_type = "ingot.BlockQuantizedMatMul";
  /// uint8 [N, code bytes].
  static constexpr size_t codes_input = 1;
  /// [N, blocks], of A's type.
  static constexpr size_t scales_input = 2;
  /// Packed as the codes are, or as the scales are. Without them, the middle code stands for 0.
  static constexpr size_t zero_points_input = 3;

  explicit BlockQuantizedMatMul(AttributeReader& reader);

  void infer(Inference& inference) const override;
  /// A MatMul with the dequantised weights.
  Values decompose(NodeBuilder& build, const std::vector<Expr>& inputs) const override;
};

}  // namespace ingot
