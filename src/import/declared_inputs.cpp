#include "import/declared_inputs.h"

#include <algorithm>
#include <set>

#include "core/tensors.h"
#include "core/text.h"

namespace ingot::onnx {
namespace {

using NamedRanges = std::map<std::string, SymbolRange>;

/// Gives each dynamic dimension a name. Equal names then mean equal sizes.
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
    const SymbolRange range{given.min[axis], given.opt[axis], given.max[axis]};
    if (range.min < 0 || range.min > range.opt || range.opt > range.max) {
      fail("{} needs 0 <= min <= opt <= max, but axis {} has {}, {} and {}", subject, axis,
           range.min, range.opt, range.max);
    }
    if (const auto size = declared[axis].size) {
      if (range.min == *size && range.max == *size) continue;
      fail("{} changes axis {}, which the model fixes at {}", subject, axis, *size);
    }
    const SymbolRange& earlier = ranges.emplace(declared[axis].name, range).first->second;
    if (earlier.min != range.min || earlier.opt != range.opt || earlier.max != range.max) {
      fail("{} disagrees with another about the size that the model calls {}", subject,
           in_quotes(declared[axis].name));
    }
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
                    ImportedModel& model) {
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

  std::map<std::string, Dim> sizes;
  const auto size_named = [&](const std::string& name) -> Dim {
    if (sizes.contains(name)) return sizes.at(name);
    const SymbolRange range = ranges[name];
    if (range.min == range.max) return range.min;
    model.ranges.push_back(range);
    return sizes[name] = model.graph.add_symbol(name);
  };
  for (const ValueProto& input : inputs) {
    Shape shape;
    for (const Dimension& dimension : input.shape.value()) {
      shape.push_back(dimension.size ? *dimension.size : size_named(dimension.name));
    }
    model.graph.add_input(input.name, data_type_from_onnx(input.element_type).value(), shape);
  }
}

}  // namespace ingot::onnx
