// RandomUniformLike and RandomNormalLike.
#include <atomic>
#include <bit>
#include <cmath>
#include <numbers>
#include <random>

#include "ops/math/elementwise.h"

namespace ingot {
namespace {

/// The standard library fixes the generator's bits but not its distributions, so these are ours.
double fraction(std::mt19937_64& generator, int bits) {
  return std::ldexp(static_cast<double>(generator() >> (64 - bits)), -bits);
}

int significant_bits(DataType type) {
  if (type == DataType::float16) return 11;
  if (type == DataType::bfloat16) return 8;
  return type == DataType::float32 ? 24 : 53;
}

/// With a seed, the nth run of an engine always gives the same numbers.
class Random final : public Operator {
 public:
  Random(AttributeReader& attributes, bool is_normal)
      : is_normal_(is_normal),
        offset_(attributes.take_float(is_normal ? "mean" : "low", 0)),
        scale_(is_normal ? attributes.take_float("scale", 1)
                         : attributes.take_float("high", 1) - offset_),
        type_(attributes.take<int64_t>("dtype")) {
    const auto seed = attributes.take<float>("seed");
    seed_ = seed ? std::bit_cast<uint32_t>(*seed) : std::random_device()();
  }

  void infer(Inference& inference) const override {
    const DataType type = type_ ? type_attribute(*type_) : inference.inputs[0].type;
    if (!is_floating(type)) fail("the result must be floating-point, not {}", type);
    inference.add_output(type, inference.inputs[0].shape);
  }

  void reference(InputTensors /*inputs*/, OutputTensors outputs) const override {
    Tensor& y = outputs[0];
    std::seed_seq seeds{seed_, runs_++};
    std::mt19937_64 generator(seeds);
    for (int64_t i = 0; i < y.element_count(); ++i) {
      // More bits than the type has could round up to the excluded end.
      const double draw =
          is_normal_ ? normal(generator) : fraction(generator, significant_bits(y.type()));
      set_real(y, i, offset_ + scale_ * draw);
    }
  }

  bool is_random() const override { return true; }

 private:
  static double normal(std::mt19937_64& generator) {
    const double radius = std::sqrt(-2 * std::log1p(-fraction(generator, 53)));
    return radius * std::cos(2 * std::numbers::pi * fraction(generator, 53));
  }

  bool is_normal_;
  double offset_;
  double scale_;
  std::optional<int64_t> type_;
  uint32_t seed_;
  mutable std::atomic<uint32_t> runs_ = 0;
};

const Registered<OperatorEntry> random_operators{
    operator_entry<Random>("RandomNormalLike", 1, 1, true),
    operator_entry<Random>("RandomUniformLike", 1, 1, false),
};

}  // namespace
}  // namespace ingot
