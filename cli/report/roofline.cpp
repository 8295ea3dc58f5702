#include "report/roofline.h"

#include <protozero/pbf_writer.hpp>

#include <algorithm>
#include <cstring>
#include <random>
#include <utility>

#include "io/elements.h"
#include "io/json.h"

namespace ingot::cli {
namespace {

using Message = protozero::pbf_writer;

/// ONNX's y = op(x) or y = op(x, w), where x is float32 [rows, width]. The numbers are
/// onnx.proto's.
std::string model_of(const char* op_type, int64_t width, const Tensor* weights) {
  std::string bytes;
  Message model(bytes);
  model.add_int64(1, 8);
  Message(model, 8).add_int64(2, 17);
  Message graph(model, 7);
  {
    Message node(graph, 1);
    node.add_string(1, "x");
    if (weights != nullptr) node.add_string(1, "w");
    node.add_string(2, "y");
    node.add_string(4, op_type);
  }
  if (weights != nullptr) {
    Message tensor(graph, 5);
    for (const int64_t size : weights->shape()) tensor.add_int64(1, size);
    tensor.add_int32(2, static_cast<int32_t>(weights->type()));
    tensor.add_string(8, "w");
    tensor.add_bytes(9, weights->data<char>(), weights->byte_count());
  }
  {
    Message input(graph, 11);
    input.add_string(1, "x");
    Message type(input, 2);
    Message tensor_type(type, 1);
    tensor_type.add_int32(1, static_cast<int32_t>(DataType::float32));
    Message shape(tensor_type, 2);
    Message(shape, 1).add_string(2, "rows");
    Message(shape, 1).add_int64(1, width);
  }
  Message(graph, 12).add_string(1, "y");
  graph.commit();
  return bytes;
}

/// One random row over and over, which is far quicker to make than all different ones.
Tensor matrix_of(int64_t rows, int64_t width) {
  std::mt19937 random(0);
  const Tensor row = random_tensor(DataType::float32, {width}, random);
  Tensor matrix(DataType::float32, {rows, width});
  for (int64_t i = 0; i < rows; ++i) {
    std::memcpy(matrix.data<float>() + i * width, row.data(), row.byte_count());
  }
  return matrix;
}

Context context_for(const std::string& model, const BuildOptions& options) {
  return build(std::as_bytes(std::span(model)), options).create_context();
}

StepTime main_step(Context& context, const Tensor& x) {
  context.set_inputs({{"x", x.view()}});
  return std::ranges::max(context.profile(7), {}, &StepTime::operations);
}

}  // namespace

Roofline::Roofline(const Engine& engine, const BuildOptions& options) {
  const Json description = Json::parse(engine.inspect());
  precision_ = description.at("precision");
  const std::string device = engine.device();
  const bool is_gpu = device.starts_with("cuda");
  if (precision_ == "int8" || precision_ == "fp8" || precision_ == "mixed") {
    precision_ = is_gpu ? "fp16" : "fp32";
  }
  BuildOptions probe;
  probe.device = is_gpu ? device : "cpu";
  // Compiling a GPU's rival kernels would take seconds, and gains little on one large product.
  if (is_gpu) probe.opt_level = 0;
  probe.threads = options.threads;
  probe.cache = options.cache;
  probe.vendor_kernels = options.vendor_kernels;

  constexpr int64_t row_elements = 1024;
  Context pass = context_for(model_of("Neg", row_elements, nullptr), probe);
  for (int64_t rows = 1; rows <= (is_gpu ? 65536 : 16384); rows *= 4) {
    passes_.push_back(main_step(pass, matrix_of(rows, row_elements)));
  }

  const int64_t size = is_gpu ? 4096 : 768;
  const std::vector<int64_t> shape{size, size};
  const Tensor square = matrix_of(size, size);
  probe.precision = precision_;
  probe.shapes["x"] = {shape, shape, shape};
  const auto speed_of_gemm = [&] {
    Context context = context_for(model_of("MatMul", size, &square), probe);
    const StepTime product = main_step(context, square);
    return 1e3 * product.operations / product.milliseconds;
  };
  operations_per_second_ = speed_of_gemm();

  int number = 0;
  for (const Json& step : description.at("steps")) {
    const std::string type = step.at("precision");
    const std::string kind = step.at("kind");
    const bool multiplies = kind.ends_with("conv") || kind.ends_with("linear") || kind == "matmul";
    if (multiplies && (type.ends_with("int8") || type.starts_with("float8"))) {
      steps_in_8_bits_.insert(number);
      probe.precision = type.starts_with("float8") ? "fp8" : "int8";
    }
    ++number;
  }
  if (steps_in_8_bits_.empty()) return;
  probe.calibration = {.method = "minmax", .bias_correction = false, .smoothing = false};
  probe.calibration.next_sample =
      [sample = std::optional(CalibrationOptions::Sample{{"x", square}})]() mutable {
        return std::exchange(sample, std::nullopt);
      };
  // What the probe's build says would seem to be about the user's engine.
  const LogScope quiet([](LogLevel, std::string_view) {});
  operations_per_second_in_8_bits_ = speed_of_gemm();
}

double Roofline::bytes_per_second() const {
  return 1e3 * static_cast<double>(passes_.back().bytes_moved) / passes_.back().milliseconds;
}

double Roofline::least_milliseconds(const StepTime& step) const {
  const auto larger =
      std::ranges::lower_bound(passes_, step.bytes_moved, {}, &StepTime::bytes_moved);
  double moving = 1e3 * static_cast<double>(step.bytes_moved) / bytes_per_second();
  if (larger == passes_.begin()) {
    moving = larger->milliseconds;
  } else if (larger != passes_.end()) {
    const StepTime& smaller = *std::prev(larger);
    const double share = static_cast<double>(step.bytes_moved - smaller.bytes_moved) /
                         static_cast<double>(larger->bytes_moved - smaller.bytes_moved);
    moving = smaller.milliseconds + share * (larger->milliseconds - smaller.milliseconds);
  }
  const bool is_in_8_bits = steps_in_8_bits_.contains(step.number);
  const double peak =
      is_in_8_bits ? operations_per_second_in_8_bits_.value() : operations_per_second_;
  return std::max(moving, 1e3 * step.operations / peak);
}

}  // namespace ingot::cli
