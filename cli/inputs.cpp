#include "inputs.h"

#include <algorithm>

#include "elements.h"
#include "npy.h"
#include "shapes.h"
#include "terminal.h"

namespace ingot::cli {
namespace {

using Shapes = std::map<std::string, ShapeRange>;

/// The part of "name=file" before the equals sign, of which either part may hold more.
std::string name_in(const std::string& argument, const Engine& engine) {
  std::string name = argument.substr(0, argument.find('='));
  for (const TensorInfo& input : engine.inputs()) {
    if (argument.starts_with(input.name + "=") && input.name.size() > name.size()) {
      name = input.name;
    }
  }
  return name;
}

Tensors read_inputs(const Engine& engine, const std::vector<std::string>& arguments) {
  Tensors tensors;
  for (const std::string& argument : arguments) {
    const std::string name = name_in(argument, engine);
    if (tensors.contains(name)) throw UsageError("--input is given twice for " + in_quotes(name));
    const auto input = std::ranges::find(engine.inputs(), name, &TensorInfo::name);
    const DataType expected = input != engine.inputs().end() ? input->type : DataType::undefined;
    tensors.emplace(name, read_npy(argument.substr(name.size() + 1), expected));
  }
  return tensors;
}

void check_shape_names(const Engine& engine, const Shapes& shapes) {
  std::vector<std::string> names;
  for (const TensorInfo& input : engine.inputs()) names.push_back(in_quotes(input.name));
  for (const auto& [name, range] : shapes) {
    if (std::ranges::count(engine.inputs(), name, &TensorInfo::name) > 0) continue;
    throw Error("a shape is given for " + in_quotes(name) + ", but the model's inputs are " +
                joined(names, ", "));
  }
}

/// A shape given for one input also settles the sizes that others share with it.
std::vector<int64_t> shape_to_make(const TensorInfo& input, const Engine& engine,
                                   const Shapes& shapes) {
  if (shapes.contains(input.name)) return shapes.at(input.name).opt;
  std::vector<int64_t> shape = input.typical_shape;
  for (const TensorInfo& other : engine.inputs()) {
    if (!shapes.contains(other.name)) continue;
    const std::vector<int64_t>& given = shapes.at(other.name).opt;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const std::string& name = input.dimension_names[axis];
      const size_t match =
          std::ranges::find(other.dimension_names, name) - other.dimension_names.begin();
      if (name.empty() || match >= std::min(given.size(), other.shape.size())) continue;
      shape[axis] = given[match];
    }
  }
  return shape;
}

Tensors make_up_inputs(const Engine& engine, const Shapes& shapes) {
  std::mt19937 random(0);
  Tensors tensors;
  std::vector<std::string> notes;
  for (const TensorInfo& input : engine.inputs()) {
    const std::vector<int64_t> shape = shape_to_make(input, engine, shapes);
    tensors.emplace(input.name, random_tensor(input.type, shape, random));
    notes.push_back(in_quotes(input.name) + " " + shape_text(shape));
  }
  if (!notes.empty()) say("no --input is given, so these are made up: " + joined(notes, ", "));
  return tensors;
}

}  // namespace

Tensors gather_inputs(const Engine& engine, const Arguments& arguments) {
  const Shapes& shapes = arguments.build.shapes;
  check_shape_names(engine, shapes);
  if (arguments.inputs.empty()) return make_up_inputs(engine, shapes);
  Tensors tensors = read_inputs(engine, arguments.inputs);
  for (const auto& [name, range] : shapes) {
    if (range.min != range.max || !tensors.contains(name)) continue;
    if (tensors.at(name).shape() == range.opt) continue;
    throw Error("input " + in_quotes(name) + " is " + shape_text(tensors.at(name).shape()) +
                ", but --shape says " + shape_text(range.opt));
  }
  return tensors;
}

Inputs views_of(const Tensors& tensors) {
  Inputs views;
  for (const auto& [name, tensor] : tensors) views.emplace(name, tensor.view());
  return views;
}

}  // namespace ingot::cli
