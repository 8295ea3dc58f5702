// Generates a kernel for each element-wise step. Static sizes become literals, and dynamic ones
// arguments, so one kernel serves every shape.
#include <algorithm>

#include "cuda/codegen/program_source.h"
#include "plan/schedule/program.h"
#include "plan/steps/pointwise.h"

namespace ingot::cuda {
namespace {

constexpr int64_t block_threads = 256;

class PointwiseKernel final : public GpuKernel {
 public:
  static constexpr const char* name = "generated";

  explicit PointwiseKernel(const Step& step)
      : GpuKernel(step), program_(step.get<PointwiseDesc>().program) {
    const Operand& output = step.outputs[0];
    const auto narrowest = std::ranges::count(step.inputs, DataType::float16, &Operand::type) > 0
                               ? DataType::float16
                               : output.type;
    width_ = vector_width(output.shape.back(), narrowest);
    const std::string body = positions() + loads() + results();
    sources.push_back({"pointwise", text(R"(#include "cuda/codegen/pointwise.cuh"
struct Arguments {{
  u64 threads;
  int* fault_flag;
  i64 fault;
  i64 follows_in_group;
  void* addresses[{}];
  i64 sizes[{}];
}};
extern "C" __global__ void __launch_bounds__({}) pointwise(const __grid_constant__ Arguments a) {{
  constexpr int N = {};
  u64 index = u64(blockIdx.x) * blockDim.x + threadIdx.x;
  const ConcurrentGroupMember member(a.follows_in_group);
  if (index >= a.threads) return;
  bool is_valid = true;
{}  if (!is_valid) *a.fault_flag = int(a.fault);
}}
)",
                                         step.inputs.size() + 1, dynamic_sizes_.size() + 1,
                                         block_threads, width_, body)});
  }

  bool can_run_concurrently() const override { return true; }

  Launch bind(const Binding& binding) const override {
    const int64_t threads = step_.problem_size(binding.symbols) / width_;
    Ints words{threads, as_word(GpuQueue::of(binding).fault_flag()), binding.step_number + 1,
               binding.follows_in_group ? 1 : 0};
    for (const void* address : binding.inputs) words.push_back(as_word(address));
    words.push_back(as_word(binding.outputs[0]));
    for (const Dim& size : dynamic_sizes_) words.push_back(binding(size));
    words.push_back(0);  // An array may not be empty.
    return make_launch(binding, functions[0], {ceil_div(threads, block_threads), block_threads},
                       Arguments().add(words));
  }

 private:
  std::string size(const Dim& dim) {
    if (dim.is_static()) return text("{}ll", dim.value());
    auto found = std::ranges::find(dynamic_sizes_, dim);
    if (found == dynamic_sizes_.end()) found = dynamic_sizes_.insert(found, dim);
    return text("a.sizes[{}]", found - dynamic_sizes_.begin());
  }

  /// The thread's position along each axis, and each operand's address there.
  std::string positions() {
    Shape shape = step_.outputs[0].shape;
    shape.back() = floor_div(shape.back(), width_);
    std::string code;
    for (size_t axis = shape.size(); axis-- > 0;) {
      const std::string position =
          axis == 0 ? "i64(index)" : text("take_position(index, {})", size(shape[axis]));
      code += text("  const i64 at{} = {}{};\n", axis, position,
                   axis + 1 == shape.size() ? " * N" : "");
    }
    for (size_t i = 0; i <= step_.inputs.size(); ++i) {
      const Operand& operand = i < step_.inputs.size() ? step_.inputs[i] : step_.outputs[0];
      code += text("  auto* const address{0} = static_cast<{1}*>(a.addresses[{0}])", i,
                   stored_name(operand.type));
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        code += text(" + at{} * {}", axis, size(operand.strides[axis]));
      }
      code += ";\n";
    }
    return code;
  }

  bool moves_as_vector(const Operand& operand) const {
    const auto is_whole = [&](const Dim& dim) { return dim.is_multiple_of(width_); };
    return operand.strides.back() == 1 && is_whole(operand.offset) &&
           std::all_of(operand.strides.begin(), operand.strides.end() - 1, is_whole);
  }

  /// The offset that the lookups add for element `element` of the thread's run.
  std::string looked_up(const Instruction& load, const char* element) {
    std::string offset = "0";
    for (const Lookup& lookup : load.lookups) {
      offset += text(" + checked_index(address{}[{} * {}], {}, is_valid) * {}", lookup.index_input,
                     element, size(step_.inputs[lookup.index_input].strides.back()),
                     size(lookup.size), size(lookup.stride));
    }
    return offset;
  }

  std::string load_statement(const Instruction& load) {
    const Operand& operand = step_.inputs[load.input];
    const std::string stride = size(operand.strides.back());
    if (load.lookups.empty()) {
      return moves_as_vector(operand)
                 ? text("  const auto input{0} = load<N>(address{0});\n", load.input)
                 : text("  const auto input{0} = load_strided<N>(address{0}, {1});\n", load.input,
                        stride);
    }
    const bool finds_whole_runs = std::ranges::all_of(load.lookups, [&](const Lookup& lookup) {
      return step_.inputs[lookup.index_input].strides.back() == 0 &&
             lookup.stride.is_multiple_of(width_);
    });
    if (finds_whole_runs && moves_as_vector(operand)) {
      return text(
          "  const i64 offset{0} = {1};\n"
          "  const auto input{0} = load_or_zero<N>(address{0} + offset{0}, is_valid);\n",
          load.input, looked_up(load, "0"));
    }
    return text(R"(  {1} input{0}[N] = {{}};
#pragma unroll
  for (int i = 0; i < N; ++i) {{
    const i64 offset = {2};
    if (is_valid) input{0}[i] = widen(address{0}[offset + i * {3}]);
  }}
)",
                load.input, compute_type_name(operand.type), looked_up(load, "i"), stride);
  }

  std::string loads() {
    std::string code;
    for (const Instruction& instruction : program_) {
      if (instruction.kind == Instruction::Kind::load) code += load_statement(instruction);
    }
    return code;
  }

  std::string results() {
    const Operand& output = step_.outputs[0];
    const bool rounds = ends_in_quantization(program_) && moves_as_vector(output);
    const std::string statements =
        program_statements(program_, output.type, rounds,
                           [](const Instruction& load) { return text("input{}[i]", load.input); });
    const std::string store = moves_as_vector(output)
                                  ? text("{}(address{}, results)",
                                         rounds ? "store_rounded" : "store", step_.inputs.size())
                                  : text("store_strided(address{}, {}, results)",
                                         step_.inputs.size(), size(output.strides.back()));
    return text(
        "  {} results[N];\n#pragma unroll\n  for (int i = 0; i < N; ++i) {{\n{}  }}\n  {};\n",
        rounds ? "float" : compute_type_name(output.type), statements, store);
  }

  const Program& program_;
  int64_t width_;
  Shape dynamic_sizes_;
};

const Registered<TacticFamily> pointwise_tactics{
    tactics_for<PointwiseDesc>(only_candidate<PointwiseKernel>)};

}  // namespace
}  // namespace ingot::cuda
