#include "ops/quant/block_matmul.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/thread_pool.h"
#include "ops/math/elementwise.h"

namespace ingot {
namespace {

/// Where a back end has no kernel for the codes, every load runs this over all weights.
class Dequantizer {
 public:
  Dequantizer(const BlockQuantization& format, const InputInfos& inputs)
      : format_(format), source_(format, inputs), columns_(source_.columns()) {}

  /// [K, N]. `largest` gets the greatest magnitude before rounding.
  Tensor weights(DataType type, float& largest) const {
    Tensor result(type, {format_.depth, columns_});
    std::vector<float> peaks(ceil_div(columns_, tile_size));
    for_each_part(std::ssize(peaks), result.byte_count(), [&](int64_t first, int64_t end) {
      for (int64_t strip = first; strip < end; ++strip) {
        peaks[strip] = fill_strip(strip * tile_size, result);
      }
    });
    largest = peaks.empty() ? 0 : std::ranges::max(peaks);
    return result;
  }

 private:
  /// Codes run along K and weights along N, so they are transposed in tiles that fit the L1 cache.
  static constexpr int64_t tile_size = 64;
  using Tile = std::array<std::array<float, tile_size>, tile_size>;

  void decode(int64_t column, int64_t first, int64_t end, Tile& tile) const {
    const uint8_t* codes = source_.codes(column);
    for (int64_t k = first; k < end;) {
      const int64_t block = k / format_.block_size;
      const float zero = source_.zero_point(column, block);
      const float scale = source_.scale(column, block);
      for (const int64_t stop = std::min(end, (block + 1) * format_.block_size); k < stop; ++k) {
        tile[k - first][column % tile_size] =
            (static_cast<float>(source_.code_at(codes, k)) - zero) * scale;
      }
    }
  }

  float fill_strip(int64_t first_column, Tensor& result) const {
    const int64_t count = std::min(tile_size, columns_ - first_column);
    float peak = 0;
    Tile tile;
    for (int64_t first = 0; first < format_.depth; first += tile_size) {
      const int64_t end = std::min(first + tile_size, format_.depth);
      for (int64_t i = 0; i < count; ++i) decode(first_column + i, first, end, tile);
      for (int64_t k = first; k < end; ++k) {
        const float* row = tile[k - first].data();
        const int64_t place = k * columns_ + first_column;
        if (result.type() == DataType::float32) {
          std::copy_n(row, count, result.data<float>() + place);
        } else if (result.type() == DataType::bfloat16) {
          std::transform(row, row + count, result.data<uint16_t>() + place, float_to_bfloat);
        } else {
          std::transform(row, row + count, result.data<uint16_t>() + place, float_to_half);
          for (int64_t i = 0; i < count; ++i) peak = std::max(peak, std::abs(row[i]));
        }
      }
    }
    return peak;
  }

  BlockQuantization format_;
  BlockWeightsView source_;
  int64_t columns_;
};

}  // namespace

BlockWeightsView::BlockWeightsView(const BlockQuantization& format, const InputInfos& inputs)
    : bits_(format.bits),
      codes_(inputs[BlockQuantizedMatMul::codes_input].constant.value()),
      scales_(converted(inputs[BlockQuantizedMatMul::scales_input].constant.value(),
                        DataType::float32)) {
  if (!inputs.has(BlockQuantizedMatMul::zero_points_input)) return;
  zero_points_ = inputs[BlockQuantizedMatMul::zero_points_input].constant.value();
  if (is_floating(zero_points_.type())) zero_points_ = converted(zero_points_, DataType::float32);
}

float BlockWeightsView::zero_point(int64_t column, int64_t block) const {
  if (!is_present(zero_points_)) return static_cast<float>(1 << (bits_ - 1));
  const int64_t row = column * zero_points_.shape()[1];
  if (zero_points_.type() == DataType::float32) return zero_points_.data<float>()[row + block];
  return static_cast<float>(code_at(zero_points_.data<uint8_t>() + row, block));
}

Attributes BlockQuantization::attributes() const {
  Attributes result{{"K", depth}, {"bits", bits}, {"block_size", block_size}};
  if (rounded_to != DataType::undefined) result["rounded_to"] = static_cast<int64_t>(rounded_to);
  if (allows_8_bit_activations) result["allows_8_bit_activations"] = int64_t{1};
  return result;
}

BlockQuantizedMatMul::BlockQuantizedMatMul(AttributeReader& reader)
    : BlockQuantization{.depth = reader.take_required<int64_t>("K"),
                        .bits = reader.take_required<int64_t>("bits"),
                        .block_size = reader.take_required<int64_t>("block_size")} {
  if (depth < 1 || block_size < 1 || !has_bits(bits)) {
    fail("K and block_size must be positive, and bits 2, 4 or 8");
  }
  allows_8_bit_activations = reader.take_flag("allows_8_bit_activations", false);
  if (const auto code = reader.take<int64_t>("rounded_to")) {
    rounded_to = type_attribute(*code);
    if (!fits_in_float(rounded_to)) fail("weights cannot be rounded to {}", rounded_to);
  }
}

void BlockQuantizedMatMul::infer(Inference& inference) const {
  const InputInfos& inputs = inference.inputs;
  const ValueInfo& a = inputs[0];
  if (!fits_in_float(a.type) || a.rank() == 0) fail("A cannot be {} {}", a.type, a.shape);
  for (size_t i = codes_input; i < inputs.size(); ++i) {
    if (!inputs[i].constant || inputs[i].rank() != 2) fail("input {} must be a constant matrix", i);
  }
  const Dim columns = inputs[codes_input].shape[0];
  if (inputs[codes_input].type != DataType::uint8) fail("the codes must be uint8");
  inference.require_shape(codes_input, {columns, code_bytes()}, "the codes");
  inference.require_same_type(0, scales_input);
  inference.require_shape(scales_input, {columns, blocks()}, "the scales");
  if (inputs.has(zero_points_input)) {
    const bool is_packed = inputs[zero_points_input].type == DataType::uint8;
    if (!is_packed) inference.require_same_type(0, zero_points_input);
    inference.require_shape(zero_points_input, {columns, is_packed ? zero_point_bytes() : blocks()},
                            "the zero points");
  }
  inference.require_equal(a.shape.back(), depth, "inner sizes differ: A is {}, B is {}",
                          {a.shape, {depth, columns}});
  inference.add_output(a.type, joined(axes_of(a.shape, 0, a.rank() - 1), {columns}));
}

Values BlockQuantizedMatMul::decompose(NodeBuilder& build, const std::vector<Expr>& inputs) const {
  const Expr a = inputs[0];
  const bool is_rounded = a->type == DataType::float32 && rounded_to != DataType::undefined;
  float largest = 0;
  const Values operands(inputs.begin(), inputs.end());
  Value* weights = build.constant(
      Dequantizer(*this, InputInfos(operands)).weights(is_rounded ? rounded_to : a->type, largest));
  weights->type = a->type;
  if (is_rounded && largest > largest_half) {
    fail("its weights are too large for FP16; use precision fp32");
  }
  return {a.apply("MatMul", {weights})};
}

namespace {

const Registered<OperatorEntry> block_matmul_operators{
    operator_entry<BlockQuantizedMatMul>(BlockQuantizedMatMul::op_type, 3, 4)};

}  // namespace
}  // namespace ingot
