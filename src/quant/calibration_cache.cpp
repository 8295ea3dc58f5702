#include "quant/calibration_cache.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>

#include "ops/math/elementwise.h"
#include "ops/tensor/view.h"
#include "quant/ranges.h"

namespace ingot::quant {
namespace {

constexpr double levels = 127;

std::string_view trimmed(std::string_view line) {
  constexpr std::string_view blanks = " \t\r";
  line.remove_prefix(std::min(line.find_first_not_of(blanks), line.size()));
  return line.substr(0, line.find_last_not_of(blanks) + 1);
}

std::string_view without_mark(std::string_view content) {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  return content.substr(content.starts_with(byte_order_mark) ? byte_order_mark.size() : 0);
}

/// The value whose elements this one only selects from, if there is one.
const Value* source_of(const Value* value) {
  const Node* node = value->producer;
  if (node == nullptr) return nullptr;
  const auto* pool = node->as<Pool>();
  const bool selects = node->as<ViewOperator>() || (pool != nullptr && pool->kind == PoolKind::max);
  return selects ? node->inputs[0] : nullptr;
}

/// A cache does not tell signs, but the graph may.
bool is_never_negative(const Value* value) {
  for (; value != nullptr; value = source_of(value)) {
    const Node* node = value->producer;
    if (applies(node, ScalarOp::min) && node->inputs[1]->known_scalar() >= 0.0)
      node = node->inputs[0]->producer;
    if (applies(node, ScalarOp::relu)) return true;
    if (applies(node, ScalarOp::max) && node->inputs[1]->known_scalar() >= 0.0) return true;
  }
  return false;
}

}  // namespace

bool is_calibration_cache(std::string_view content) {
  return without_mark(content).starts_with("TRT-");
}

NamedRanges parse_calibration_cache(std::string_view content) {
  if (!is_calibration_cache(content)) fail("a calibration cache starts with \"TRT-\"");
  NamedRanges ranges;
  for (int number = 1; !content.empty(); ++number) {
    const size_t end = std::min(content.find('\n'), content.size());
    const std::string_view line = trimmed(content.substr(0, end));
    content.remove_prefix(std::min(end + 1, content.size()));
    if (number == 1 || line.empty()) continue;
    const size_t colon = line.rfind(':');
    const std::string_view digits = trimmed(line.substr(colon + 1));
    uint32_t bits = 0;
    const auto parsed = std::from_chars(digits.data(), digits.data() + digits.size(), bits, 16);
    const auto scale = std::bit_cast<float>(bits);
    if (colon == std::string_view::npos || parsed.ec != std::errc() ||
        parsed.ptr != digits.data() + digits.size() || !std::isfinite(scale * levels) ||
        scale < 0) {
      fail("line {} of the calibration cache is {}, not a name, a colon and a scale in hexadecimal",
           number, in_quotes(line.substr(0, 80)));
    }
    ranges[std::string(line.substr(0, colon))] = scale * levels;
  }
  return ranges;
}

std::string write_calibration_cache(const Layers& layers, bool is_minmax) {
  std::string content =
      text("TRT-101600-{}\n", is_minmax ? "MinMaxCalibration" : "EntropyCalibration2");
  for (const QuantizedTensor& activation : layers.activations) {
    const Value* named = activation.value;
    while (named != nullptr && named->name.empty()) named = source_of(named);
    if (named == nullptr || named->name.find('\n') != std::string::npos || activation.range == 0)
      continue;
    const auto scale =
        static_cast<float>(std::max(activation.range, activation.wide_range) / levels);
    content += text("{}: {:08x}\n", named->name, std::bit_cast<uint32_t>(scale));
  }
  return content;
}

void apply_ranges(const NamedRanges& ranges, Layers& layers, bool is_fp8) {
  for (QuantizedTensor& activation : layers.activations) {
    const Value* named = activation.value;
    while (named != nullptr && !ranges.contains(named->name)) named = source_of(named);
    if (named == nullptr) continue;
    activation.range = ranges.at(named->name);
    activation.encoding = encoding_for(is_never_negative(activation.value) ? 0 : -activation.range,
                                       activation.range, is_fp8, true);
  }
}

}  // namespace ingot::quant
