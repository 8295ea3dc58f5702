// A plugin for the CPU and the GPU: y = limit * tanh(x / limit).
#include <ingot/plugin.h>

#include <cmath>

namespace {

namespace plugin = ingot::plugin;

class SoftClip {
 public:
  static constexpr const char* name = "SoftClip";
  static constexpr const char* version = "1";
  static constexpr plugin::Field fields[] = {plugin::required<float>("limit")};

  explicit SoftClip(const plugin::Fields& given) : limit_(given.get<float>("limit")) {
    plugin::require(limit_ > 0, "the limit must be positive");
  }

  void infer(plugin::Inference& inference) const {
    const plugin::TensorType x = inference.input(0);
    plugin::require(x.type == ingot::DataType::float32 || x.type == ingot::DataType::float16,
                    "the input must be float32 or float16");
    inference.add_output(x);
  }

  // The CPU kernel has FP32 alone, so Ingot converts float16 tensors for it.
  void run_cpu(const plugin::Call& call) const {
    const float* x = call.input(0).data<float>();
    float* y = call.output(0).data<float>();
    const int64_t count = call.input(0).element_count();
    for (int64_t i = 0; i < count; ++i) y[i] = limit_ * std::tanh(x[i] / limit_);
  }

  // Ingot compiles this source, with `Real` as float or as a half. No CUDA toolkit is needed here.
  static constexpr uint32_t flags = INGOT_PLUGIN_CUDA_FP32 | INGOT_PLUGIN_CUDA_FP16;
  static constexpr const char* cuda_kernels[] = {"soft_clip"};
  static constexpr const char* cuda_source = R"(
    extern "C" __global__ void soft_clip(const Real* x, Real* y, long long count, float limit) {
      const long long i = blockIdx.x * 1LL * blockDim.x + threadIdx.x;
      if (i < count) y[i] = limit * tanhf(x[i] / limit);
    })";

  void run_cuda(const plugin::Call& call) const {
    const int64_t count = call.input(0).element_count();
    call.launch("soft_clip", plugin::Grid::covering(count), call.input(0).address(),
                call.output(0).address(), count, limit_);
  }

 private:
  float limit_;
};

}  // namespace

INGOT_EXPORT_PLUGINS(SoftClip)
