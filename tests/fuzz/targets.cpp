// libFuzzer's entry to each parser. INGOT_FUZZ_TARGET picks one. Anything but an `Error` is a
// finding.
#include <fstream>
#include <iostream>
#include <regex>

#include "commands/arguments.h"
#include "fuzz/protobuf_mutator.h"
#include "io/shapes.h"
#include "quant/calibration_cache.h"
#include "support/damaged_engines.h"
#include "support/environment.h"
#include "support/temporary_folder.h"

namespace ingot {
namespace {

namespace fs = std::filesystem;

const fs::path& scratch() {
  static const TemporaryFolder folder;
  return folder.path();
}

fs::path saved(const char* name, std::string_view bytes) {
  std::ofstream(scratch() / name, std::ios::binary) << bytes;
  return scratch() / name;
}

BuildOptions quick_build() {
  return {.device = "cpu", .opt_level = 0, .threads = 1, .cache = false};
}

void onnx_model(const std::string& bytes) {
  run_on_ones(build(std::as_bytes(std::span(bytes)), quick_build()));
}

void engine_file(const std::string& given) {
  std::string bytes = given;
  repair_header(bytes);
  run_on_ones(load_on_cpu(bytes));
}

/// The first refusal tells how long the weights must be.
void darknet(const std::string& bytes) {
  constexpr size_t most_weight_bytes = 1 << 22;
  const fs::path cfg = saved("net.cfg", bytes);
  std::string weights("\0\0\0\0\2", 5);
  weights.resize(20);
  try {
    read_darknet(cfg, saved("net.weights", weights));
  } catch (const Error& error) {
    std::cmatch needed;
    if (!std::regex_search(error.what(), needed, std::regex(R"(needs (\d{1,9})\b)"))) throw;
    weights.resize(std::min<size_t>(std::stoul(needed[1]), most_weight_bytes));
  }
  build(read_darknet(cfg, saved("net.weights", weights)), quick_build());
}

void arrays(const std::string& bytes) {
  const TensorInfo input{.name = "x",
                         .type = DataType::float32,
                         .shape = {-1, -1},
                         .dimension_names = {"n", "m"},
                         .typical_shape = {2, 3}};
  if (bytes.starts_with("PK")) {
    read_inputs(saved("x.npz", bytes), {input});
  } else {
    read_input(saved("x.npy", bytes), input);
  }
}

void caches(const std::string& bytes) {
  if (quant::is_calibration_cache(bytes)) {
    quant::parse_calibration_cache(bytes);
  } else {
    import_timings(bytes);
    export_timings();
    clear_cache();
  }
}

void shapes(const std::string& bytes) {
  try {
    cli::parse_shapes({bytes});
  } catch (const cli::UsageError& error) {
    throw Error(error.what());
  }
}

using Target = void (*)(const std::string&);

const std::string& target_name() {
  static const std::string name = os::environment("INGOT_FUZZ_TARGET").value_or("onnx");
  return name;
}

/// Empty if the input is no protocol buffer, and has none.
std::string with_a_field_mutated(const std::string& input, std::minstd_rand& chance) {
  if (target_name() == "onnx") return mutated_message(input, chance);
  if (target_name() != "engine" || input.size() < engine_header_bytes) return {};
  const size_t index = std::min<size_t>(index_offset(input), input.size());
  return input.substr(0, index) + mutated_message(std::string_view(input).substr(index), chance);
}

Target chosen_target() {
  static const Setting cache("INGOT_CACHE_DIR", (scratch() / "cache").string());
  set_log_handler([](LogLevel, std::string_view) {});
  // A valid model may ask for more than the fuzzer allows.
  set_limits(
      {.nodes = 10'000, .tensor_bytes = 1 << 22, .folding_bytes = 1 << 22, .loop_trips = 20});
  const std::map<std::string, Target> targets{{"onnx", onnx_model}, {"engine", engine_file},
                                              {"darknet", darknet}, {"arrays", arrays},
                                              {"caches", caches},   {"shapes", shapes}};
  return targets.at(target_name());
}

}  // namespace
}  // namespace ingot

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const ingot::Target target = ingot::chosen_target();
  try {
    target({reinterpret_cast<const char*>(data), size});
  } catch (const ingot::Error&) {
    return 0;
  }
  return 0;
}

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most_size);

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most_size,
                                          unsigned seed) {
  std::minstd_rand chance(seed);
  const std::string input(reinterpret_cast<const char*>(data), size);
  const std::string changed = chance() % 8 == 0 ? "" : ingot::with_a_field_mutated(input, chance);
  if (changed.empty() || changed.size() > most_size) return LLVMFuzzerMutate(data, size, most_size);
  std::ranges::copy(changed, data);
  return changed.size();
}
