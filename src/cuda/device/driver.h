// The CUDA driver, and one GPU seen through it.
#pragma once

#include <cuda.h>

#include "cuda/device/architecture.h"
#include "cuda/device/library.h"
#include "plan/backend.h"

namespace ingot::cuda {

constexpr int oldest_cuda_version = 12000;

/// The release of CUDA that the driver supports, as 12020 for 12.2. 0 without a driver.
int driver_cuda_version();
std::string cuda_release_name(int version);
/// 0 where the driver is absent or does not start. It may be too old for Ingot.
int gpu_count();
/// That of the calling thread's CUDA context, or 0 if it has none.
int current_gpu();

/// Has only functions that CUDA 12.0 has, whichever toolkit's header it is compiled with.
struct Driver {
  Library library{"libcuda.so.1", "nvcuda.dll"};
  INGOT_IMPORT(init, cuInit);
  INGOT_IMPORT(error_text, cuGetErrorString);
  INGOT_IMPORT(device_count, cuDeviceGetCount);
  INGOT_IMPORT(device_get, cuDeviceGet);
  INGOT_IMPORT(device_name, cuDeviceGetName);
  INGOT_IMPORT(device_attribute, cuDeviceGetAttribute);
  INGOT_IMPORT(retain_context, cuDevicePrimaryCtxRetain);
  INGOT_IMPORT(primary_context_state, cuDevicePrimaryCtxGetState);
  INGOT_IMPORT(current_context, cuCtxGetCurrent);
  INGOT_IMPORT(context_device, cuCtxGetDevice);
  INGOT_IMPORT(push_context, cuCtxPushCurrent);
  INGOT_IMPORT(pop_context, cuCtxPopCurrent);
  INGOT_IMPORT(allocate, cuMemAlloc);
  INGOT_IMPORT(free, cuMemFree);
  INGOT_IMPORT(allocate_host, cuMemHostAlloc);
  INGOT_IMPORT(free_host, cuMemFreeHost);
  INGOT_IMPORT(pointer_attribute, cuPointerGetAttribute);
  INGOT_IMPORT(pointer_attributes, cuPointerGetAttributes);
  INGOT_IMPORT(copy_to_device, cuMemcpyHtoDAsync);
  INGOT_IMPORT(copy_to_host, cuMemcpyDtoHAsync);
  INGOT_IMPORT(copy_on_device, cuMemcpyDtoDAsync);
  INGOT_IMPORT(fill, cuMemsetD8Async);
  INGOT_IMPORT(create_link, cuLinkCreate);
  INGOT_IMPORT(add_to_link, cuLinkAddData);
  INGOT_IMPORT(complete_link, cuLinkComplete);
  INGOT_IMPORT(destroy_link, cuLinkDestroy);
  INGOT_IMPORT(load_module, cuModuleLoadData);
  INGOT_IMPORT(unload_module, cuModuleUnload);
  INGOT_IMPORT(module_function, cuModuleGetFunction);
  INGOT_IMPORT(function_attribute, cuFuncGetAttribute);
  INGOT_IMPORT(set_function_attribute, cuFuncSetAttribute);
  INGOT_IMPORT(resident_blocks, cuOccupancyMaxActiveBlocksPerMultiprocessor);
  INGOT_IMPORT(launch, cuLaunchKernelEx);
  INGOT_IMPORT(launch_host_function, cuLaunchHostFunc);
  INGOT_IMPORT(create_stream, cuStreamCreate);
  INGOT_IMPORT(destroy_stream, cuStreamDestroy);
  INGOT_IMPORT(synchronize_stream, cuStreamSynchronize);
  INGOT_IMPORT(wait_for_event, cuStreamWaitEvent);
  INGOT_IMPORT(begin_capture, cuStreamBeginCapture);
  INGOT_IMPORT(is_capturing, cuStreamIsCapturing);
  INGOT_IMPORT(end_capture, cuStreamEndCapture);
  INGOT_IMPORT(instantiate_graph, cuGraphInstantiateWithFlags);
  INGOT_IMPORT(update_kernel_node, cuGraphExecKernelNodeSetParams);
  INGOT_IMPORT(graph_nodes, cuGraphGetNodes);
  INGOT_IMPORT(launch_graph, cuGraphLaunch);
  INGOT_IMPORT(destroy_graph, cuGraphDestroy);
  INGOT_IMPORT(destroy_graph_instance, cuGraphExecDestroy);
  INGOT_IMPORT(create_event, cuEventCreate);
  INGOT_IMPORT(destroy_event, cuEventDestroy);
  INGOT_IMPORT(record_event, cuEventRecord);
  INGOT_IMPORT(synchronize_event, cuEventSynchronize);
  INGOT_IMPORT(encode_tiled_map, cuTensorMapEncodeTiled);
  INGOT_IMPORT(encode_im2col_map, cuTensorMapEncodeIm2col);

  // CUDA 13's header renames these to later versions.
  using CaptureInfo = CUresult(CUstream, CUstreamCaptureStatus*, cuuint64_t*, CUgraph*,
                               const CUgraphNode**, size_t*);
  using ElapsedTime = CUresult(float*, CUevent, CUevent);
  CaptureInfo* capture_info = library.find<CaptureInfo>("cuStreamGetCaptureInfo_v2");
  ElapsedTime* elapsed_time = library.find<ElapsedTime>("cuEventElapsedTime");
};

/// Throws if there is no usable driver.
const Driver& driver();
/// Throws, saying what was being done, unless `result` is success.
void check(CUresult result, const char* action);

inline CUdeviceptr device_pointer(const void* address) {
  return reinterpret_cast<CUdeviceptr>(address);
}

/// What kernels are chosen and compiled for.
struct Target : Architecture {
  /// How FP32 activations are stored, and whether tensor cores may round them.
  DataType activation_type = DataType::float32;
  bool allows_tf32 = false;
  bool allows_winograd = true;
  /// Set where the GPU is of a later architecture, and runs this one's kernels as PTX.
  std::function<std::string(const std::string& ptx)> assemble;
  int assembled_arch = 0;

  bool runs_as_ptx() const { return assembled_arch != 0; }
};

/// A GPU, through the calling thread's context if that is on it. Otherwise it is through the
/// primary context, which PyTorch and the CUDA runtime use too.
class Gpu {
 public:
  /// Makes the GPU this thread's current one for a while.
  class Scope {
   public:
    explicit Scope(const Gpu& gpu)
        : is_pushed_(driver().push_context(gpu.context_) == CUDA_SUCCESS) {}
    Scope(const Scope&) = delete;
    ~Scope();

   private:
    bool is_pushed_;
  };

  explicit Gpu(int gpu_number);

  /// False once the context's owner has destroyed or reset it. Its handles must not be used then,
  /// not even to free them.
  bool is_alive() const;
  Memory allocate(size_t bytes) const;
  /// Host memory that kernels reach at the same address.
  Memory allocate_mapped(size_t bytes) const;
  std::shared_ptr<CUevent_st> create_event(unsigned flags) const;
  void check_address(const void* address, size_t bytes) const;
  /// The module stays loaded while the result lives.
  std::shared_ptr<CUfunc_st> load_function(const std::string& code, const char* entry) const;

  int number;
  std::string name;
  Target target;

 private:
  void open_context(CUdevice device);
  void open_witness();

  CUcontext context_ = nullptr;
  /// An allocation that ends with the context, and the number that no other one ever gets.
  Memory witness_;
  CUdeviceptr witness_address_ = 0;
  uint64_t witness_id_ = 0;
};

/// Owns a handle, and destroys it with its GPU current.
template <class T, class Destroy>
std::shared_ptr<T> owned(T* handle, const Gpu& gpu, Destroy destroy) {
  return {handle, [gpu, destroy](T* unused) {
            if (!gpu.is_alive()) return;
            const Gpu::Scope scope(gpu);
            destroy(unused);
          }};
}

}  // namespace ingot::cuda
