// Prints, as JSON, what a run of the GPU engine named costs the host, and what more contexts gain.
#include <cuda_runtime.h>
#include <ingot/ingot.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <iostream>
#include <numeric>
#include <stdexcept>

namespace {

using Clock = std::chrono::steady_clock;

constexpr int runs = 2048;
// Waiting now and then keeps the stream's queue from filling, which would block the host.
constexpr int runs_between_waits = 16;
constexpr size_t address_step = 256;

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

double microseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
}

size_t bytes_of(const ingot::TensorInfo& tensor) {
  return std::accumulate(tensor.shape.begin(), tensor.shape.end(),
                         ingot::element_bytes(tensor.type), std::multiplies());
}

/// Zeros, with room for the tensor to start at `sets` places. They live until the process ends.
char* allocate(const ingot::TensorInfo& tensor, int sets) {
  const size_t bytes = bytes_of(tensor) + sets * address_step;
  char* memory = nullptr;
  check(cudaMalloc(&memory, bytes));
  check(cudaMemset(memory, 0, bytes));
  check(cudaDeviceSynchronize());
  return memory;
}

struct Buffers {
  ingot::Inputs inputs;
  ingot::OutputBuffers outputs;
};

std::vector<Buffers> make_buffers(const ingot::Engine& engine, int count) {
  std::vector<Buffers> sets(count);
  for (const ingot::TensorInfo& input : engine.inputs()) {
    const char* memory = allocate(input, count);
    for (int i = 0; i < count; ++i) {
      sets[i].inputs[input.name] = {input.type, input.shape, memory + i * address_step,
                                    ingot::Location::device};
    }
  }
  for (const ingot::TensorInfo& output : engine.outputs()) {
    char* memory = allocate(output, count);
    for (int i = 0; i < count; ++i) {
      sets[i].outputs[output.name] = {memory + i * address_step, bytes_of(output),
                                      ingot::Location::device};
    }
  }
  return sets;
}

/// The median microseconds of naming the buffers and enqueueing, as `set_count` sets take turns.
double host_time(const ingot::Engine& engine, int set_count) {
  const std::vector<Buffers> sets = make_buffers(engine, set_count);
  cudaStream_t stream = nullptr;
  check(cudaStreamCreate(&stream));
  ingot::Context context = engine.create_context();
  std::vector<double> times;
  for (int run = 0; run < runs; ++run) {
    const Buffers& buffers = sets[run % set_count];
    const Clock::time_point start = Clock::now();
    context.set_inputs(buffers.inputs);
    context.set_outputs(buffers.outputs);
    context.enqueue(stream);
    times.push_back(microseconds_since(start));
    if ((run + 1) % runs_between_waits == 0) context.synchronize();
  }
  check(cudaStreamDestroy(stream));
  std::ranges::sort(times);
  return times[times.size() / 2];
}

/// One thread feeds them all, each on its own stream.
double runs_a_second(const ingot::Engine& engine, int context_count) {
  std::vector<ingot::Context> contexts;
  for (int i = 0; i < context_count; ++i) {
    const Buffers buffers = make_buffers(engine, 1).front();
    contexts.push_back(engine.create_context());
    contexts.back().set_inputs(buffers.inputs);
    contexts.back().set_outputs(buffers.outputs);
  }
  const auto run_all = [&](int count) {
    for (int run = 0; run < count; ++run) contexts[run % context_count].enqueue();
    for (ingot::Context& context : contexts) context.synchronize();
  };
  run_all(runs_between_waits * context_count);
  const Clock::time_point start = Clock::now();
  run_all(runs);
  return 1e6 * runs / microseconds_since(start);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw std::runtime_error("usage: enqueue ENGINE");
  const ingot::Engine engine = ingot::load(std::filesystem::path(argv[1]));
  std::cout << R"({"fixed": )" << host_time(engine, 1) << R"(, "four sets": )"
            << host_time(engine, 4) << R"(, "always new": )" << host_time(engine, runs)
            << R"(, "gain": )" << runs_a_second(engine, 4) / runs_a_second(engine, 1) << "}\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
