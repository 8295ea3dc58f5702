#include "cuda/gemm/tensor_cores.h"

#include <set>

namespace ingot::cuda {
namespace {

const char* instruction_type(DataType type) {
  switch (type) {
    case DataType::float32: return "tf32";
    case DataType::float16: return "f16";
    case DataType::bfloat16: return "bf16";
    case DataType::int8: return "s8";
    case DataType::uint8: return "u8";
    case DataType::float8_e4m3fn: return "e4m3";
    default: return nullptr;
  }
}

bool is_integral(OperandTypes factors) {
  return factors.left == DataType::int8 || factors.left == DataType::uint8;
}

const char* sum_type(OperandTypes factors) { return is_integral(factors) ? "s32" : "f32"; }

std::string accumulator_source(OperandTypes factors) {
  return text("using Accumulator = {};\n", is_integral(factors) ? "int" : "float");
}

/// As in "k16.f32.f16.f16", with `layout` after K.
std::string instruction_suffix(OperandTypes factors, const char* layout = "") {
  return text("k{}{}.{}.{}.{}", 32 / factors.bytes(), layout, sum_type(factors),
              instruction_type(factors.left), instruction_type(factors.right));
}

std::string places(int64_t first, int64_t count) {
  std::vector<std::string> names;
  for (int64_t i = first; i < first + count; ++i) names.push_back(text("%{}", i));
  return "{" + join(names, ", ") + "}";
}

std::string sum_operands(OperandTypes factors, int64_t count) {
  std::vector<std::string> operands;
  for (int64_t i = 0; i < count; ++i) {
    operands.push_back(text("\"+{}\"(sums[{}])", is_integral(factors) ? 'r' : 'f', i));
  }
  return join(operands, ", ");
}

/// sm_75 takes half of K at a time, and with integers half of the rows too.
std::string turing_statements(OperandTypes factors) {
  if (is_integral(factors)) {
    return text(R"(  for (int i = 0; i < 4; ++i) {{
    asm("mma.sync.aligned.m8n8k16.row.col.s32.{}.{}.s32 {{%0, %1}}, {{%2}}, {{%3}}, {{%0, %1}};"
        : "+r"(sums[i % 2 * 2]), "+r"(sums[i % 2 * 2 + 1]) : "r"(a[i]), "r"(b[i / 2]));
  }}
)",
                instruction_type(factors.left), instruction_type(factors.right));
  }
  return text(R"(  for (int i = 0; i < 2; ++i) {{
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {0}, {{%4, %5}}, {{%6}}, {0};"
        : {1} : "r"(a[2 * i]), "r"(a[2 * i + 1]), "r"(b[i]));
  }}
)",
              places(0, 4), sum_operands(factors, 4));
}

}  // namespace

bool OperandTypes::suit(const Target& target) const {
  if (left == DataType::float32 && !target.allows_tf32) return false;
  if (instruction_type(left) == nullptr || instruction_type(right) == nullptr) return false;
  if (left == DataType::float8_e4m3fn) return target.has_fp8();
  const bool needs_ampere = left == DataType::float32 || left == DataType::bfloat16;
  return needs_ampere ? target.has_bf16_and_tf32() : target.has_tensor_cores();
}

std::string mma_sync_source(OperandTypes factors) {
  return accumulator_source(factors) +
         text(R"(INLINE void mma_sync(Accumulator* sums, const u32 (&a)[4], const u32* b) {{
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8{0}.{5} {1}, {2}, {3}, {1};"
      : {4} : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
#else
{6}#endif
}}
)",
              instruction_suffix(factors, ".row.col"), places(0, 4), places(4, 4), places(8, 2),
              sum_operands(factors, 4), sum_type(factors), turing_statements(factors));
}

std::string wgmma_source(OperandTypes factors, int64_t width, bool is_left_transposed,
                         bool is_right_transposed) {
  const int64_t count = width / 2;
  // Floating-point forms also take each side's sign, and 16-bit ones whether it is transposed.
  std::string modes = is_integral(factors) ? "" : ", 1, 1";
  if (factors.bytes() == 2) {
    modes += text(", {}, {}", is_left_transposed ? 1 : 0, is_right_transposed ? 1 : 0);
  }
  return accumulator_source(factors) +
         text(R"(INLINE void wgmma(Accumulator (&sums)[{0}], u64 a, u64 b, bool adds) {{
  asm volatile("{{ .reg .pred adds; setp.ne.b32 adds, %{2}, 0;"
               "wgmma.mma_async.sync.aligned.m64n{3}{4} {5}, %{0}, %{1}, adds{6}; }}"
               : {7} : "l"(a), "l"(b), "r"(int(adds)));
}}
)",
              count, count + 1, count + 2, width, instruction_suffix(factors), places(0, count),
              modes, sum_operands(factors, count));
}

std::string register_wgmma_source(OperandTypes factors, Ints widths) {
  std::string source = accumulator_source(factors);
  for (const int64_t width : std::set(widths.begin(), widths.end())) {
    const int64_t count = width / 2;
    std::string modes = is_integral(factors) ? "" : ", 1, 1";
    if (factors.bytes() == 2) modes += text(", %{}", count + 6);
    source += text(R"(template <bool IsTransposed>
INLINE void wgmma(Accumulator (&sums)[{0}], const u32 (&a)[4], u64 b, bool adds) {{
  asm volatile("{{ .reg .pred adds; setp.ne.b32 adds, %{2}, 0;"
               "wgmma.mma_async.sync.aligned.m64n{4}{5} {6}, {7}, %{1}, adds{3}; }}"
               : {8} : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"(int(adds)),
                 "n"(int(IsTransposed)));
}}
)",
                   count, count + 4, count + 5, modes, width, instruction_suffix(factors),
                   places(0, count), places(count, 4), sum_operands(factors, count));
  }
  return source;
}

int64_t swizzled_row_bytes(int64_t bytes) {
  if (bytes <= 32) return 32;
  return bytes <= 64 ? 64 : widest_row_bytes;
}

}  // namespace ingot::cuda
