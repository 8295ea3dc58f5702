// The YOLO layer on the GPU. yolo_math.h comes ahead of this text.

using namespace ingot::plugin::yolo;

__device__ long long thread_number() { return blockIdx.x * 1LL * blockDim.x + threadIdx.x; }

extern "C" __global__ void activate(const __grid_constant__ Problem<Real> call, long long count) {
  if (thread_number() < count) call.activate(thread_number());
}

extern "C" __global__ void decode(const __grid_constant__ Problem<Real> call, long long box_count) {
  const long long box = thread_number() / threads_per_box;
  const int part = threadIdx.x % threads_per_box;
  if (box >= box_count) return;
  if (part == 0) call.write_box(box);
  call.write_scores(box, part, threads_per_box);
}
