#include "cuda/kernel.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>

#include "ops/nn/window.h"
#include "plan/steps/output_quantization.h"

namespace ingot::cuda {

Candidates shortlisted(Candidates candidates, size_t count) {
  std::ranges::stable_sort(candidates, {}, &Candidate::estimated_cost);
  for (size_t i = count; i < candidates.size(); ++i) candidates[i].tactic.is_shortlisted = false;
  return candidates;
}

Config& Config::number(const char* name, int64_t value) {
  return member(text("static constexpr int {} = {};", name, checked_int32(value)));
}

Config& Config::flag(const char* name, bool value) {
  return member(text("static constexpr bool {} = {};", name, value));
}

Config& Config::type(const char* name, DataType type) {
  return member(text("using {} = {};", name, stored_name(type)));
}

Config& Config::member(const std::string& declaration) {
  members_ += "  " + declaration + "\n";
  return *this;
}

Config& Config::include(const char* path) {
  includes_ += text("#include \"cuda/{}.cuh\"\n", path);
  return *this;
}

KernelSource Config::source(const char* path, const std::string& generated) const {
  return {std::strrchr(path, '/') + 1,
          text("#include \"cuda/codegen/scalar.cuh\"\n{}struct Config {{\n{}}};\n{}"
               "#include \"cuda/{}.cuh\"\n",
               includes_, members_, generated, path)};
}

const char* stored_name(DataType type) {
  switch (type) {
    case DataType::float16: return "half";
    case DataType::bfloat16: return "bfloat";
    case DataType::float8_e4m3fn: return "fp8";
    case DataType::float64: return "double";
    case DataType::boolean: return "bool";
    case DataType::int8: return "i8";
    case DataType::int16: return "short";
    case DataType::int32: return "int";
    case DataType::int64: return "i64";
    case DataType::uint8: return "u8";
    case DataType::uint16: return "u16";
    case DataType::uint32: return "u32";
    case DataType::uint64: return "u64";
    default: return is_sub_byte_or_fp8(type) ? "u8" : "float";
  }
}

const char* compute_type_name(DataType type) {
  const bool is_narrow_float =
      type == DataType::float16 || type == DataType::bfloat16 || type == DataType::float8_e4m3fn;
  return is_narrow_float ? "float" : stored_name(type);
}

int64_t vector_width(const Dim& length, DataType type, int64_t most) {
  int64_t width = std::min<int64_t>(most, 16 / static_cast<int64_t>(element_bytes(type)));
  while (!length.is_multiple_of(width)) width /= 2;
  return width;
}

int checked_int32(int64_t count) {
  // Leaves room for rounding up to whole tiles.
  constexpr int64_t most = std::numeric_limits<int>::max() - (1 << 16);
  if (count > most) fail("a size of {} is beyond the GPU kernels' limit of {}", count, most);
  return static_cast<int>(count);
}

QuantizationParams quantization_params(const std::optional<OutputQuantization>& quantization,
                                       const Binding& binding) {
  if (!quantization) return {};
  return {static_cast<const float*>(binding.inputs.back()), quantization->factor,
          quantization->offset};
}

AxisParams axis_params(const FixedWindowAxis& axis) {
  return {checked_int32(axis.kernel),    checked_int32(axis.stride),
          checked_int32(axis.dilation),  checked_int32(axis.pad_before),
          checked_int32(axis.pad_after), checked_int32(axis.input),
          checked_int32(axis.output)};
}

StackParams stack_params(const Operand& operand, void* address, const Binding& binding) {
  StackParams params{address, {}};
  std::ranges::copy(evaluate(operand.strides, binding.symbols), params.strides);
  return params;
}

int64_t count_resident_blocks(const Binding& binding, const std::shared_ptr<CUfunc_st>& function,
                              const Grid& grid) {
  const Gpu& gpu = GpuQueue::of(binding).gpu;
  const Gpu::Scope scope(gpu);
  int blocks = 0;
  check(driver().resident_blocks(&blocks, function.get(), checked_int32(grid.threads),
                                 grid.shared_bytes),
        "query a kernel");
  return int64_t{std::max(blocks, 1)} * gpu.target.multiprocessors;
}

Launch make_launch(const Binding& binding, const std::shared_ptr<CUfunc_st>& function,
                   const Grid& grid, Arguments arguments) {
  GpuQueue& queue = GpuQueue::of(binding);
  CUlaunchConfig shape{};
  shape.gridDimX = checked_int32(grid.blocks);
  constexpr int64_t most_layers = 65535;
  if (grid.layers > most_layers) {
    fail("{} groups are beyond the GPU kernels' limit of {}", grid.layers, most_layers);
  }
  shape.gridDimY = checked_int32(grid.layers);
  shape.blockDimX = checked_int32(grid.threads);
  shape.blockDimY = checked_int32(grid.thread_rows);
  shape.gridDimZ = checked_int32(grid.splits);
  shape.blockDimZ = 1;
  shape.sharedMemBytes = checked_int32(grid.shared_bytes);

  std::vector<CUlaunchAttribute> attributes;
  const auto add_attribute = [&](CUlaunchAttributeID id) -> CUlaunchAttributeValue& {
    return attributes.emplace_back(CUlaunchAttribute{.id = id}).value;
  };
  if (grid.is_cooperative) {
    add_attribute(CU_LAUNCH_ATTRIBUTE_COOPERATIVE).cooperative = 1;
  } else if (queue.gpu.target.has_dependent_launch() && binding.may_start_early) {
    add_attribute(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
        .programmaticStreamSerializationAllowed = 1;
  }
  constexpr int64_t largest_portable_cluster = 8;
  if (grid.cluster_size > largest_portable_cluster) {
    const Gpu::Scope scope(queue.gpu);
    check(driver().set_function_attribute(function.get(),
                                          CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1),
          "allow a large cluster");
  }
  if (grid.cluster_size > 1) {
    add_attribute(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION).clusterDim = {
        static_cast<unsigned>(grid.cluster_size), 1, 1};
  }
  constexpr size_t most_arguments = 8;
  return [=, &queue, items = std::move(arguments.items)]() mutable {
    std::array<void*, most_arguments> pointers{};
    for (size_t i = 0; i < items.size(); ++i) pointers.at(i) = items[i].data();
    shape.attrs = attributes.data();
    shape.numAttrs = attributes.size();
    queue.launch_kernel(shape, function.get(), pointers.data());
  };
}

}  // namespace ingot::cuda
