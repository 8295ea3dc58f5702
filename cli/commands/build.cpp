#include <chrono>
#include <iostream>

#include "commands/commands.h"
#include "io/files.h"
#include "io/platform.h"
#include "io/terminal.h"

namespace ingot::cli {

void build_command(const Arguments& arguments) {
  if (is_engine_file(path_of(arguments.source))) {
    throw Error(in_quotes(arguments.source) + " is an engine already; build takes an ONNX model");
  }
  check_output(arguments);
  if (!arguments.saved_calibration.empty()) check_output(arguments, arguments.saved_calibration);
  const auto start = std::chrono::steady_clock::now();
  const Engine engine = build_model(arguments);
  engine.save(path_of(arguments.output));
  if (!arguments.saved_calibration.empty())
    write_text(arguments.saved_calibration, engine.calibration_cache());
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  const double megabytes =
      static_cast<double>(std::filesystem::file_size(path_of(arguments.output))) / 1e6;
  std::cout << "Wrote " << printable(arguments.output) << " (" << with_decimals(megabytes, 2)
            << " MB, " << engine.device() << ", " << arguments.build.precision << ") in "
            << with_decimals(elapsed.count(), 1) << " s\n";
}

void add_plan_command(const Arguments& arguments) {
  check_output(arguments);
  const BuildOptions& given = arguments.build;
  const Engine engine =
      add_plan(path_of(arguments.source),
               {given.device, given.opt_level, given.threads, given.cache, given.arch,
                given.vendor_kernels, given.time_budget_seconds, show_progress, given.plugins});
  clear_progress();
  engine.save(path_of(arguments.output));
  std::cout << "Wrote " << printable(arguments.output) << " with a new plan for " << engine.device()
            << '\n';
}

void refit_command(const Arguments& arguments) {
  check_output(arguments);
  const BuildOptions& given = arguments.build;
  const Engine before =
      load(path_of(arguments.source),
           {.device = given.device, .threads = given.threads, .plugins = given.plugins});
  refit(before, path_of(arguments.new_model)).save(path_of(arguments.output));
  std::cout << "Wrote " << printable(arguments.output) << " with the weights of "
            << printable(arguments.new_model) << '\n';
}

}  // namespace ingot::cli
