#include "cuda/gemm/matmul_epilogue.h"

#include "cuda/codegen/program_source.h"
#include "plan/steps/matmul.h"

namespace ingot::cuda {
namespace {

bool has_unit_stride(const Operand& operand) { return operand.strides.back() == 1; }

std::string member(const Operand& operand, const std::string& name) {
  return text("  Matrices<{}, {}> {};\n", stored_name(operand.type), has_unit_stride(operand),
              name);
}

std::string load_expression(const Operand& input, const std::string& name) {
  if (has_unit_stride(input)) return text("load<N>({}.at(place))", name);
  return text("load_each<{}, N>([&](int i) {{ return {}.at(place.moved(0, {})); }})",
              stored_name(input.type), name, input.strides.back() == 0 ? "0" : "i");
}

std::string statements(const Step& matmul, bool leaves_rounding_to_store) {
  Program program = matmul.get<MatMulDesc>().epilogue;
  // Unlike a layer's, this epilogue may add a mask, so its result is kept finite as any load's is.
  if (program.size() > 1) program.front().kind = Instruction::Kind::load;
  return program_statements(
      program, matmul.outputs[0].type, leaves_rounding_to_store, [&](const Instruction& read) {
        return &read == &program.front() ? "sums[i]" : text("operands.input{}[i]", read.input);
      });
}

}  // namespace

int64_t epilogue_width(const Step& matmul, const Divides& divides) {
  const Operand& output = matmul.outputs[0];
  const size_t columns = output.shape.size() - 1;
  // More than 16 bytes for each lane would leave gaps in every store of a warp.
  const auto bytes = static_cast<int64_t>(element_bytes(output.type));
  int64_t width = aligned_run(output, columns, std::min(vector_elements, 16 / bytes), divides);
  for (size_t i = MatMulDesc::first_epilogue_input; i < matmul.inputs.size(); ++i) {
    const Operand& input = matmul.inputs[i];
    if (has_unit_stride(input)) width = aligned_run(input, columns, width, divides);
  }
  while (width > 1 && !divides(output.shape.back(), width)) width /= 2;
  return width;
}

std::string matmul_epilogue_source(const Step& matmul) {
  const Operand& output = matmul.outputs[0];
  std::string members = member(output, "output");
  std::string operands;
  std::string prefetches;
  std::vector<std::string> loads;
  for (size_t i = MatMulDesc::first_epilogue_input; i < matmul.inputs.size(); ++i) {
    const Operand& input = matmul.inputs[i];
    members += member(input, text("input{}", i));
    operands += text("Packed<{}, N> input{}; ", stored_name(input.type), i);
    prefetches += text("prefetch_to_l2(input{}.at(place)); ", i);
    loads.push_back(load_expression(input, text("input{}", i)));
  }
  const Program& program = matmul.get<MatMulDesc>().epilogue;
  const bool rounds = ends_in_quantization(program);
  return text(R"(#include "cuda/gemm/matmul_places.cuh"
struct Epilogue {{
  using Sum = {0};
  static constexpr int sure_width = {1};
  static constexpr int best_width = {2};
  i64 split_stride;
  Fault fault;
{3}  template <int N> struct Operands {{ {4}}};
  template <int N> INLINE Operands<N> load_operands(const Place& place) const {{ return {{{5}}}; }}
  INLINE void prefetch(const Place& place) const {{ {9}}}
  template <int N>
  INLINE void finish(const Sum (&sums)[N], const Operands<N>& operands, const Place& place,
                     bool is_there = true) const {{
    {6} results[N];
#pragma unroll
    for (int i = 0; i < N; ++i) {{
{7}    }}
    if (is_there) {8}(output.at(place) + blockIdx.y * split_stride, results);
    {10}
  }}
}};
)",
              is_floating(matmul.inputs[0].type) ? "float" : "int",
              epilogue_width(matmul, always_divides), epilogue_width(matmul, may_divide(matmul)),
              members, operands, join(loads, ", "),
              rounds ? "float" : compute_type_name(output.type), statements(matmul, rounds),
              rounds ? "store_rounded" : "store", prefetches,
              may_overflow_fp16(program, matmul.inputs, output.type)
                  ? "check_fp16_range(results, fault, is_there);"
                  : "");
}

Ints matmul_epilogue_words(const Step& matmul, const Binding& binding, int64_t split_stride) {
  Ints words = joined({split_stride}, fault_words(binding));
  const auto add = [&](const Operand& operand, const void* address) {
    words.push_back(as_word(address));
    words = joined(words, evaluate(with_all_batch_axes(operand).strides, binding.symbols));
  };
  add(matmul.outputs[0], binding.outputs[0]);
  for (size_t i = MatMulDesc::first_epilogue_input; i < matmul.inputs.size(); ++i) {
    add(matmul.inputs[i], binding.inputs[i]);
  }
  return words;
}

}  // namespace ingot::cuda
