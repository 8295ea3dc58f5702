// What the command line asks for.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ingot/ingot.h"

namespace ingot::cli {

/// A command line that makes no sense. It ends the program with status 2.
class UsageError : public Error {
 public:
  using Error::Error;
};

enum class Command { build, add_plan, refit, run, bench, inspect, compare, cache, doctor };
enum class CacheAction { info, clear, export_timings, import_timings };

struct BenchOptions {
  double warm_up_seconds = 0.2;
  double seconds = 2;
  int least_runs = 10;
  bool with_transfers = false;
  bool with_steps = false;
  std::string trace;
};

struct Arguments {
  Command command = Command::build;
  /// A model, an engine or exported timings.
  std::string source;
  /// The model whose weights `refit` takes.
  std::string new_model;
  std::string output;
  BuildOptions build;
  /// The options that were given and mean nothing to an engine that is already built.
  std::vector<std::string> model_only_options;
  bool strict = false;
  bool ignore_stored_code = false;
  /// Each is "name=file", or a file alone.
  std::vector<std::string> inputs;
  ImageOptions image;
  std::string weights;
  DetectionOptions detection;
  std::string labels;
  int top_classes = 5;
  std::string html;
  std::string exported_model;
  std::string saved_calibration;
  /// An .npz file of outputs to compare with, in place of the reference's.
  std::string expected;
  std::optional<double> tolerance;
  BenchOptions bench;
  CacheAction cache_action = CacheAction::info;
  /// Empty for all kinds.
  std::string cache_kind;
  bool json = false;
  bool verbose = false;
};

/// Empty if the command line asked for the help or the version, which has then been printed.
std::optional<Arguments> parse_arguments(int count, const char* const* words);

}  // namespace ingot::cli
