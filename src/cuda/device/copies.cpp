#include "cuda/device/copies.h"

#include <algorithm>
#include <array>

#include "cuda/codegen/params.cuh"

namespace ingot::cuda {
namespace {

constexpr int64_t block_threads = 256;
constexpr int64_t blocks_per_multiprocessor = 8;

CopyParams params_of(std::span<const Copy> copies) {
  CopyParams params{};
  for (size_t i = 0; i < copies.size(); ++i) {
    params.to[i] = copies[i].to;
    params.from[i] = copies[i].from;
    params.bytes[i] = static_cast<int64_t>(copies[i].bytes);
  }
  return params;
}

}  // namespace

KernelSource Copier::kernel_source() {
  return {"copy_each", "#include \"cuda/device/copy_each.cuh\"\n"};
}

Copier::Copier(std::shared_ptr<CUfunc_st> kernel, const Target& target)
    : kernel_(std::move(kernel)),
      most_blocks_(blocks_per_multiprocessor * target.multiprocessors) {}

bool Copier::suits_kernel(const Copy& copy) const {
  const CUdeviceptr both = device_pointer(copy.to) | device_pointer(copy.from);
  return kernel_ && both % CopyParams::alignment == 0;
}

bool Copier::fits_one_node(std::span<const Copy> copies) const {
  return copies.size() <= CopyParams::most &&
         std::ranges::all_of(copies, [this](const Copy& copy) { return suits_kernel(copy); });
}

unsigned Copier::blocks_for(std::span<const Copy> copies) const {
  const auto longest = static_cast<int64_t>(std::ranges::max(copies, {}, &Copy::bytes).bytes);
  return std::min(ceil_div(longest, block_threads * CopyParams::alignment), most_blocks_);
}

void Copier::launch_kernel(std::span<const Copy> copies, CUstream stream) const {
  CUlaunchConfig shape{};
  shape.gridDimX = blocks_for(copies);
  shape.gridDimY = copies.size();
  shape.blockDimX = block_threads;
  shape.gridDimZ = shape.blockDimY = shape.blockDimZ = 1;
  shape.hStream = stream;
  CopyParams params = params_of(copies);
  void* arguments[] = {&params};
  check(driver().launch(&shape, kernel_.get(), arguments, nullptr), "copy on the GPU");
}

void Copier::launch(std::span<const Copy> copies, CUstream stream) const {
  std::array<Copy, CopyParams::most> batch{};
  size_t count = 0;
  for (const Copy& copy : copies) {
    if (!suits_kernel(copy)) {
      check(driver().copy_on_device(device_pointer(copy.to), device_pointer(copy.from), copy.bytes,
                                    stream),
            "copy on the GPU");
      continue;
    }
    batch[count++] = copy;
    if (count < batch.size()) continue;
    launch_kernel(batch, stream);
    count = 0;
  }
  if (count > 0) launch_kernel(std::span(batch).first(count), stream);
}

void Copier::update(CUgraphExec graph, CUgraphNode node, std::span<const Copy> copies) const {
  CopyParams params = params_of(copies);
  void* arguments[] = {&params};
  CUDA_KERNEL_NODE_PARAMS shape{};
  shape.func = kernel_.get();
  shape.gridDimX = blocks_for(copies);
  shape.gridDimY = copies.size();
  shape.blockDimX = block_threads;
  shape.gridDimZ = shape.blockDimY = shape.blockDimZ = 1;
  shape.kernelParams = arguments;
  check(driver().update_kernel_node(graph, node, &shape), "give a graph new addresses");
}

}  // namespace ingot::cuda
