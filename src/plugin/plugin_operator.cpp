#include "plugin/plugin_operator.h"

#include <algorithm>

#include "ops/operator.h"

namespace ingot {
namespace {

using FoundSize = PluginOperator::FoundSize;

PluginInstance make_instance(AttributeReader& attributes) {
  const PluginId id{attributes.take<std::string>("plugin_name").value_or(""),
                    attributes.take<std::string>("plugin_version").value_or("1"),
                    attributes.take<std::string>("plugin_namespace").value_or("")};
  return {PluginScope::current().find(id), attributes.take_rest()};
}

/// Serves a plugin's shape rule, and checks all that it is told.
class ShapeRule {
 public:
  explicit ShapeRule(Inference& inference) : inference_(inference) {}

  std::vector<FoundSize> apply(const PluginInstance& instance) {
    const InputInfos& inputs = inference_.inputs;
    std::vector<Ints> shapes(inputs.size());
    std::vector<IngotTensor> tensors(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!inputs.has(i)) continue;
      for (const Dim& size : inputs[i].shape) shapes[i].push_back(code_of(size));
      tensors[i] = {static_cast<int32_t>(inputs[i].type), static_cast<int32_t>(shapes[i].size()),
                    shapes[i].data(), nullptr};
    }
    IngotInference wire{this,
                        static_cast<int32_t>(tensors.size()),
                        tensors.data(),
                        guarded<&ShapeRule::combine>,
                        guarded<&ShapeRule::require_equal>,
                        guarded<&ShapeRule::found_size>,
                        guarded<&ShapeRule::add_output>};
    instance.infer(wire, failure_);
    if (inference_.outputs.empty()) instance.refuse("its shape rule gives no outputs");
    if (found_count_ > 0) inference_.add_output(DataType::int64, {found_count_});
    return found_;
  }

 private:
  struct Formula {
    Dim size;
    /// Set if `size` is only the most that the kernel may find.
    std::optional<int64_t> found_number;
  };

  template <auto Member, class Result, class... Arguments>
  static Result guarded(IngotInference* wire, Arguments... arguments) {
    ShapeRule& self = *static_cast<ShapeRule*>(wire->host);
    int64_t result = 0;
    self.failure_.guard([&] {
      if constexpr (std::is_void_v<Result>) {
        (self.*Member)(arguments...);
      } else {
        result = (self.*Member)(arguments...);
      }
    });
    return static_cast<Result>(result);
  }

  int64_t code_of(const Dim& size, std::optional<int64_t> found_number = {}) {
    if (size.is_static() && size.value() >= 0 && !found_number) return size.value();
    formulas_.push_back({size, found_number});
    return -std::ssize(formulas_);
  }

  Formula formula_of(int64_t code) const {
    if (code >= 0) return {code};
    if (code < -std::ssize(formulas_)) fail("its shape rule uses the invalid size {}", code);
    return formulas_[-code - 1];
  }

  Dim size_of(int64_t code) const {
    const Formula formula = formula_of(code);
    if (formula.found_number) fail("its shape rule computes with a size that the kernel finds");
    return formula.size;
  }

  int64_t combine(int32_t operation, int64_t left, int64_t right) {
    const Dim a = size_of(left);
    const Dim b = size_of(right);
    switch (operation) {
      case INGOT_SIZE_ADD: return code_of(a + b);
      case INGOT_SIZE_SUBTRACT: return code_of(a - b);
      case INGOT_SIZE_MULTIPLY: return code_of(a * b);
      case INGOT_SIZE_FLOOR_DIVIDE:
        inference_.require_at_least(b, 1, "a size is divided by {}", {{b}});
        return code_of(floor_div(a, b));
      case INGOT_SIZE_MIN: return code_of(min_of(a, b));
      case INGOT_SIZE_MAX: return code_of(max_of(a, b));
      default: fail("its shape rule uses the unknown operation {}", operation);
    }
  }

  void require_equal(int64_t left, int64_t right, const char* message) {
    std::string pattern = message != nullptr ? message : "two sizes must be equal";
    for (size_t slot = 0; (slot = pattern.find("{}", slot)) != std::string::npos;) {
      pattern.insert(slot + 1, 1, ' ');  // Or it would be taken for the place of a shape.
    }
    const Dim a = size_of(left);
    const Dim b = size_of(right);
    inference_.require_equal(a, b, pattern + ": {} is not {}", {{a}, {b}});
  }

  int64_t found_size(int64_t most) { return code_of(size_of(most), found_count_++); }

  void add_output(int32_t type, int32_t rank, const int64_t* codes) {
    constexpr int32_t highest_rank = 64;
    const size_t output = inference_.outputs.size();
    const std::optional<DataType> element_type = data_type_from_onnx(type);
    if (!element_type) fail("output {} has the unknown element type {}", output, type);
    if (rank < 0 || rank > highest_rank) fail("output {} has {} axes", output, rank);
    Shape shape;
    for (int32_t axis = 0; axis < rank; ++axis) {
      const auto [size, found_number] = formula_of(codes[axis]);
      if (found_number) found_.push_back({output, axis, *found_number});
      shape.push_back(size);
    }
    for (const Dim& size : shape) {
      inference_.require_at_least(size, 0, "an output would have the shape {}", {shape});
    }
    inference_.add_output(*element_type, shape);
  }

  Inference& inference_;
  DeferredFailure failure_;
  std::vector<Formula> formulas_;
  std::vector<FoundSize> found_;
  int64_t found_count_ = 0;
};

}  // namespace

PluginOperator::PluginOperator(AttributeReader& attributes) : instance(make_instance(attributes)) {}

std::vector<FoundSize> PluginOperator::infer_with_found_sizes(Inference& inference) const {
  return ShapeRule(inference).apply(instance);
}

void PluginOperator::reference(InputTensors inputs, OutputTensors outputs) const {
  if (!instance.has_kernel(false)) instance.refuse("it has no kernel for the CPU");
  const DataType precision =
      instance.takes(DataType::float32, false) ? DataType::float32 : DataType::float16;
  PluginCall call;
  std::vector<Tensor> kept;
  const auto pass = [&](const Tensor& tensor) -> PluginCall::Array {
    const bool is_real = follows_plugin_precision(tensor.type());
    Tensor& passed = kept.emplace_back(is_real ? converted(tensor, precision) : tensor);
    return {passed.type(), passed.shape(), passed.data()};
  };
  for (const Tensor& input : inputs) call.inputs.push_back(pass(input));
  for (const Tensor& output : outputs) call.outputs.push_back(pass(output));
  const std::shared_ptr<void> workspace = allocate_aligned(instance.workspace_bytes(call));
  call.workspace = workspace.get();
  instance.prepare(std::move(call))(nullptr);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Tensor& result = kept[inputs.size() + i];
    if (result.type() != outputs[i].type()) convert_elements(result, outputs[i]);
  }
}

std::vector<Value*> add_plugin(NodeBuilder& build, const std::string& name,
                               const std::vector<Value*>& inputs, Attributes attributes,
                               size_t output_count) {
  attributes["plugin_name"] = name;
  std::vector<Value*> present = inputs;
  while (!present.empty() && present.back() == nullptr) present.pop_back();
  const InputInfos infos(present);
  Inference trial(infos, output_count, {});
  AttributeReader reader(attributes);
  const std::vector<FoundSize> found = PluginOperator(reader).infer_with_found_sizes(trial);

  std::vector<Value*> outputs =
      build.add_node("ingot.Plugin", present, std::move(attributes), trial.outputs.size()).outputs;
  for (const auto& [output, axis, number] : found) {
    Value* size = build.add(
        "Slice", {outputs.back(), build.integers({number}), build.integers({number + 1})});
    outputs[output] =
        build.add("Slice", {outputs[output], build.integers({0}), size, build.integers({axis})});
  }
  if (!found.empty()) outputs.pop_back();
  if (output_count > outputs.size()) {
    fail("it has {} outputs, but its plugin gives {}", output_count, outputs.size());
  }
  if (output_count > 0) outputs.resize(output_count);
  return outputs;
}

namespace {

OperatorTable plugin_operators() {
  // A limit, unlike `any_number`, lets inputs be absent.
  constexpr size_t most_inputs = 1 << 16;
  return {operator_entry<PluginOperator>("ingot.Plugin", 0, most_inputs)};
}

const Registered<OperatorEntry> registered_plugin_operators(plugin_operators());

}  // namespace
}  // namespace ingot
