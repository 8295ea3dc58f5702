#include "import/declared_inputs.h"

#include <algorithm>
#include <set>

#include "core/tensors.h"
#include "core/text.h"

namespace ingot::onnx {
namespace {

/// For each name, the ranges that the user gave to its axes, by their text.
using NamedRanges = std::map<std::string, std::map<std::string, SymbolRange>>;

SymbolRange range_of(const ShapeRange& given, size_t axis) {
  return {given.min[axis], given.opt[axis], given.max[axis]};
}

std::string range_text(const SymbolRange& range) {
  return text("{} {} {}", range.min, range.opt, range.max);
}

/// Gives each dynamic dimension a name.
void name_dimensions(std::vector<ValueProto>& inputs) {
  std::set<std::string> taken;
  for (const ValueProto& input : inputs) {
    for (const Dimension& dimension : input.shape.value()) taken.insert(dimension.name);
  }
  for (ValueProto& input : inputs) {
    size_t axis = 0;
    for (Dimension& dimension : input.shape.value()) {
      // Exporters use these for any unknown size, without meaning that all are the same.
      const bool is_anonymous =
          dimension.name.empty() || dimension.name == "?" || dimension.name == "None";
      if (is_anonymous && !dimension.size) {
        dimension.name = text("{}_{}", input.name, axis);
        while (!taken.insert(dimension.name).second) dimension.name += "_";
      }
      ++axis;
    }
  }
}

void apply_shape(const ValueProto& input, const ShapeRange& given, NamedRanges& ranges) {
  const std::vector<Dimension>& declared = input.shape.value();
  const std::string subject = "the shape given for input " + in_quotes(input.name);
  for (const Ints* shape : {&given.min, &given.opt, &given.max}) {
    if (shape->size() == declared.size()) continue;
    fail("{} is {}, but the input has {} axes", subject, *shape, declared.size());
  }
  for (size_t axis = 0; axis < declared.size(); ++axis) {
    const SymbolRange range = range_of(given, axis);
    if (range.min < 0 || range.min > range.opt || range.opt > range.max) {
      fail("{} needs 0 <= min <= opt <= max, but axis {} has {}, {} and {}", subject, axis,
           range.min, range.opt, range.max);
    }
    if (const auto size = declared[axis].size) {
      if (range.min == *size && range.max == *size) continue;
      fail("{} changes axis {}, which the model fixes at {}", subject, axis, *size);
    }
    ranges[declared[axis].name].emplace(range_text(range), range);
  }
}

void check_names(const std::vector<ValueProto>& inputs,
                 const std::map<std::string, ShapeRange>& shapes) {
  for (const auto& [name, range] : shapes) {
    if (std::ranges::count(inputs, name, &ValueProto::name) > 0) continue;
    fail("a shape is given for {}, but the model's inputs are {}", in_quotes(name),
         quoted_names(inputs, &ValueProto::name));
  }
}

}  // namespace

void declare_inputs(std::vector<ValueProto> inputs, const std::map<std::string, ShapeRange>& shapes,
                    ImportedModel& model, AxisTies* ties) {
  check_names(inputs, shapes);
  for (ValueProto& input : inputs) {
    if (!data_type_from_onnx(input.element_type)) {
      fail("input {} is not a tensor of a supported type (its ONNX element type is {})",
           in_quotes(input.name), input.element_type);
    }
    if (input.shape) continue;
    if (!shapes.contains(input.name)) {
      fail("the model gives no shape for input {}; give one with the shapes option",
           in_quotes(input.name));
    }
    input.shape.emplace(shapes.at(input.name).opt.size());
  }
  name_dimensions(inputs);
  NamedRanges ranges;
  for (const ValueProto& input : inputs) {
    if (shapes.contains(input.name)) apply_shape(input, shapes.at(input.name), ranges);
  }

  AxisTies by_name;
  const auto size_of = [&](const ValueProto& input, size_t axis) -> Dim {
    const Dimension& dimension = input.shape.value()[axis];
    if (dimension.size) return *dimension.size;
    // An axis without a range of its own takes that of its name, unless those disagree.
    SymbolRange range;
    if (shapes.contains(input.name)) {
      range = range_of(shapes.at(input.name), axis);
    } else if (const auto& named = ranges[dimension.name]; named.size() == 1) {
      range = named.begin()->second;
    }
    if (range.min == range.max) return range.min;
    const std::string hint = text("{} {}", range_text(range), dimension.name);
    const std::string key = ties != nullptr ? text("{} {}", axis, input.name) : hint;
    Dim size = (ties != nullptr ? *ties : by_name).size_of(key, hint, dimension.name, model.graph);
    model.ranges.resize(model.graph.symbols().size(), range);
    return size;
  };
  for (const ValueProto& input : inputs) {
    Shape shape;
    while (shape.size() < input.shape.value().size()) shape.push_back(size_of(input, shape.size()));
    model.graph.add_input(input.name, data_type_from_onnx(input.element_type).value(), shape);
  }
}

}  // namespace ingot::onnx
