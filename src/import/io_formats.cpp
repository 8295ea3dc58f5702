#include "import/io_formats.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "core/text.h"
#include "ops/expr.h"

namespace ingot {
namespace {

constexpr std::string_view channels_last = "channels_last";

std::vector<float> parse_numbers(std::string_view list) {
  std::vector<float> numbers;
  for (const std::string& word : split(list, ',')) {
    const char* end = word.data() + word.size();
    const auto [stop, error] = std::from_chars(word.data(), end, numbers.emplace_back());
    if (stop != end || error != std::errc() || !std::isfinite(numbers.back()))
      fail("{} is not a finite number", in_quotes(word));
  }
  if (numbers.empty()) fail("mean and std need numbers, as in mean:0.485,0.456,0.406");
  return numbers;
}

struct Format {
  explicit Format(std::string_view words) {
    constexpr DataType types[] = {DataType::float32, DataType::float16, DataType::bfloat16,
                                  DataType::uint8};
    for (const std::string& word : split(words, ' ')) {
      const auto* named = std::ranges::find(types, word, [](DataType t) { return to_string(t); });
      if (named != std::end(types)) {
        if (type) fail("it names two types");
        type = *named;
      } else if (word == channels_last) {
        has_channels_last = true;
      } else if (word.starts_with("mean:")) {
        means = parse_numbers(word.substr(word.find(':') + 1));
      } else if (word.starts_with("std:")) {
        deviations = parse_numbers(word.substr(word.find(':') + 1));
      } else if (!word.empty()) {
        fail("{} is none of float32, float16, bfloat16, uint8, channels_last, mean:... and std:...",
             in_quotes(word));
      }
    }
    if (std::ranges::count(deviations, 0.0F) > 0) fail("std must not be 0");
  }

  std::optional<DataType> type;
  bool has_channels_last = false;
  std::vector<float> means;
  std::vector<float> deviations;
};

template <class List>
List with_channels_last(List axes) {
  std::rotate(axes.begin() + 1, axes.begin() + 2, axes.end());
  return axes;
}

Ints with_channels_first(Ints axes) {
  std::rotate(axes.begin() + 1, axes.end() - 1, axes.end());
  return axes;
}

/// Converts one tensor, which the model has as `value`.
class Conversion {
 public:
  Conversion(Graph& graph, Value* value, const Format& format, Node* before,
             const std::string& name)
      : graph_(graph), value_(value), format_(format), build_(graph, before, {name, "Format"}) {
    if (!is_floating(value->type)) fail("it is {}, but formats are for real numbers", value->type);
    if (format.has_channels_last && value->rank() < 3)
      fail("channels_last needs 3 axes or more, but its shape is {}", value->shape);
  }

  void convert_input() {
    const Shape shape =
        format_.has_channels_last ? with_channels_last(value_->shape) : value_->shape;
    Expr x(build_, graph_.replace_input(value_, format_.type.value_or(value_->type), shape));
    if (format_.has_channels_last) x = x.transposed(with_channels_first(first_integers(x->rank())));
    if (is_scaled()) x = x.cast(DataType::float32);
    if (!format_.means.empty()) x = x - per_channel(format_.means, "mean");
    if (!format_.deviations.empty()) x = x / per_channel(format_.deviations, "std");
    graph_.replace_uses(value_, x.cast(value_->type));
  }

  Value* converted_output() {
    Expr y(build_, value_);
    if (is_scaled()) y = y.cast(DataType::float32);
    if (!format_.deviations.empty()) y = y * per_channel(format_.deviations, "std");
    if (!format_.means.empty()) y = y + per_channel(format_.means, "mean");
    if (format_.type == DataType::uint8) {
      y = y.apply("Round").apply("Max", {y.number(0)}).apply("Min", {y.number(255)});
    }
    y = y.cast(format_.type.value_or(value_->type));
    if (format_.has_channels_last) y = y.transposed(with_channels_last(first_integers(y->rank())));
    return y;
  }

 private:
  bool is_scaled() const { return !format_.means.empty() || !format_.deviations.empty(); }

  Expr per_channel(const std::vector<float>& numbers, const char* what) {
    Ints shape;
    if (numbers.size() > 1) {
      if (value_->rank() < 2 || value_->shape[1] != std::ssize(numbers)) {
        fail("{} has {} numbers, but needs one, or one for each position along axis 1 of {}", what,
             numbers.size(), value_->shape);
      }
      shape.assign(value_->rank() - 1, 1);
      shape[0] = std::ssize(numbers);
    }
    Tensor list(DataType::float32, shape);
    std::ranges::copy(numbers, list.data<float>());
    return {build_, build_.constant(list)};
  }

  Graph& graph_;
  Value* value_;
  const Format& format_;
  NodeBuilder build_;
};

void apply_format(Graph& graph, const std::string& name, const Format& format) {
  const auto input = std::ranges::find(graph.inputs(), name, &Value::name);
  if (input != graph.inputs().end()) {
    Node* first = graph.nodes().empty() ? nullptr : &graph.nodes().front();
    return Conversion(graph, *input, format, first, name).convert_input();
  }
  const auto output = std::ranges::find(graph.outputs(), name, &Graph::Output::name);
  if (output == graph.outputs().end()) fail("the model has no input or output of that name");
  graph.replace_output(output - graph.outputs().begin(),
                       Conversion(graph, output->value, format, nullptr, name).converted_output());
}

}  // namespace

void apply_io_formats(Graph& graph, const IoFormats& formats) {
  for (const auto& [name, words] : formats) {
    try {
      apply_format(graph, name, Format(words));
    } catch (const Error& error) {
      fail("the format of {}: {}", in_quotes(name), error.what());
    }
  }
}

std::map<std::string, ShapeRange> in_models_layout(std::map<std::string, ShapeRange> shapes,
                                                   const IoFormats& formats) {
  for (auto& [name, range] : shapes) {
    if (!formats.contains(name) ||
        std::ranges::count(split(formats.at(name), ' '), channels_last) == 0)
      continue;
    for (Ints* shape : {&range.min, &range.opt, &range.max}) {
      if (shape->size() > 2) *shape = with_channels_first(*shape);
    }
  }
  return shapes;
}

}  // namespace ingot
