#include "io/inputs.h"

#include <algorithm>
#include <random>

#include "io/elements.h"
#include "io/platform.h"
#include "io/shapes.h"
#include "io/terminal.h"

namespace ingot::cli {
namespace {

using Shapes = std::map<std::string, ShapeRange>;

std::string names_of(const std::vector<TensorInfo>& inputs) {
  std::vector<std::string> names;
  names.reserve(inputs.size());
  for (const TensorInfo& input : inputs) names.push_back(in_quotes(input.name));
  return "the model's inputs are " + joined(names, ", ");
}

/// The input that "name=file" names, where either part may hold more equals signs.
const TensorInfo* input_for(const std::string& argument, const std::vector<TensorInfo>& inputs) {
  const TensorInfo* found = nullptr;
  for (const TensorInfo& input : inputs) {
    if (!argument.starts_with(input.name + "=")) continue;
    if (found == nullptr || input.name.size() > found->name.size()) found = &input;
  }
  return found;
}

Tensors read_argument(const std::string& argument, const Engine& engine,
                      const std::vector<TensorInfo>& inputs, const ImageOptions& image) {
  if (const TensorInfo* input = input_for(argument, inputs)) {
    return {
        {input->name, read_input(path_of(argument.substr(input->name.size() + 1)), *input, image)}};
  }
  const size_t equals = argument.find('=');
  std::error_code ignored;
  if (equals != std::string::npos && !std::filesystem::exists(path_of(argument), ignored)) {
    // This throws. The engine words the error, as only it knows the names of its constants.
    engine.output_shapes({{argument.substr(0, equals), {}}});
  }
  if (inputs.size() != 1) return read_inputs(path_of(argument), inputs);
  return {{inputs.front().name, read_input(path_of(argument), inputs.front(), image)}};
}

Tensors read_arguments(const Engine& engine, const Arguments& arguments) {
  std::vector<TensorInfo> inputs = engine.inputs();
  for (TensorInfo& input : inputs) {
    const auto given = arguments.build.shapes.find(input.name);
    if (given == arguments.build.shapes.end() || given->second.min != given->second.max) continue;
    input.shape = input.min_shape = input.max_shape = given->second.opt;
  }
  Tensors tensors;
  for (const std::string& argument : arguments.inputs) {
    for (const auto& [name, tensor] : read_argument(argument, engine, inputs, arguments.image)) {
      if (tensors.emplace(name, tensor).second) continue;
      throw UsageError("--input is given twice for " + in_quotes(name));
    }
  }
  return tensors;
}

void check_shape_names(const Engine& engine, const Shapes& shapes) {
  for (const auto& [name, range] : shapes) {
    if (std::ranges::count(engine.inputs(), name, &TensorInfo::name) > 0) continue;
    throw Error("a shape is given for " + in_quotes(name) + ", but " + names_of(engine.inputs()));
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
  Tensors tensors = read_arguments(engine, arguments);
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
