#include "trtexec/trtexec.h"

#include <chrono>
#include <iostream>

#include "io/platform.h"
#include "io/terminal.h"
#include "trtexec/building.h"
#include "trtexec/exports.h"

namespace ingot::cli::trtexec {
namespace {

void execute(const Flags& flags) {
  set_log_handler([is_verbose = flags.has("verbose")](LogLevel level, std::string_view message) {
    if (level == LogLevel::debug && !is_verbose) return;
    report(level == LogLevel::warning ? 'W'
           : level == LogLevel::info  ? 'I'
                                      : 'V',
           std::string(message));
  });
  const auto start = std::chrono::steady_clock::now();
  const Engine engine = build_or_load(flags);
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  report('I', std::string(flags.has("onnx") ? "Engine built in " : "Engine loaded in ") +
                  with_digits(elapsed.count(), 6) + " sec.");
  report('I', engine.device() == "cpu"
                  ? "The engine runs on the CPU, and the times called GPU are the CPU's"
                  : "The engine runs on " + engine.device());
  if (flags.has("saveEngine")) engine.save(path_of(flags.text("saveEngine")));
  export_layers(engine, flags);
  if (flags.has("skipInference")) return;

  const Tensors inputs = make_inputs(engine, flags);
  const std::vector<RunTimes> runs = time_runs(engine, inputs, flags);
  print_summary(runs, flags);
  export_times(runs, flags);
  export_outputs(engine, inputs, flags);
  export_profile(engine, inputs, flags);
}

}  // namespace

int run(const std::vector<std::string>& words) {
  const auto announce = [&](const char* state) {
    std::cout << "&&&& " << state << " Ingot.trtexec # ingot trtexec "
              << printable(joined(words, " ")) << '\n'
              << std::flush;
  };
  announce("RUNNING");
  try {
    const Flags flags(words);
    if (flags.has("help")) {
      std::cout << Flags::help();
    } else {
      execute(flags);
    }
  } catch (const std::exception& error) {
    report('E', error.what());
    announce("FAILED");
    return 1;
  }
  announce("PASSED");
  return 0;
}

}  // namespace ingot::cli::trtexec
