#include "io/files.h"

#include <cerrno>
#include <fstream>

#include "io/platform.h"
#include "io/terminal.h"

namespace ingot::cli {

namespace fs = std::filesystem;

bool names_engine(const Arguments& arguments) {
  if (!is_engine_file(path_of(arguments.source))) return false;
  std::vector<std::string> refused = arguments.model_only_options;
  for (const auto& [name, range] : arguments.build.shapes) {
    if (arguments.command == Command::inspect && arguments.html.empty()) {
      refused.push_back("--shape for " + in_quotes(name));
    } else if (range.min != range.max) {
      refused.push_back("a range of shapes for " + in_quotes(name));
    }
  }
  if (refused.empty()) return true;
  throw UsageError(in_quotes(arguments.source) + " is an engine, and only a model's build takes " +
                   joined(refused, ", "));
}

Engine build_model(const Arguments& arguments) {
  BuildOptions options = arguments.build;
  options.progress = show_progress;
  if (arguments.weights.empty() && path_of(arguments.source).extension() == ".cfg") {
    throw UsageError("a Darknet .cfg needs its weights: --weights FILE");
  }
  Engine engine = arguments.weights.empty()
                      ? build(path_of(arguments.source), options)
                      : build(read_darknet(path_of(arguments.source), path_of(arguments.weights),
                                           arguments.detection),
                              options);
  clear_progress();
  return engine;
}

Engine build_or_load(const Arguments& arguments) {
  if (names_engine(arguments)) {
    return load(path_of(arguments.source),
                {arguments.build.device, arguments.build.threads, arguments.strict,
                 arguments.ignore_stored_code, arguments.build.plugins});
  }
  if (arguments.strict || arguments.ignore_stored_code) {
    throw UsageError(
        in_quotes(arguments.source) +
        " is not an engine, and only an engine takes --strict and --ignore-stored-code");
  }
  return build_model(arguments);
}

void write_text(const std::string& path, const std::string& text) {
  std::ofstream file(path_of(path), std::ios::binary);
  if (file << text << std::flush) return;
  throw Error("cannot write " + in_quotes(path) + ": " + std::generic_category().message(errno));
}

void check_output(const Arguments& arguments, const std::string& output) {
  const fs::path path = path_of(output);
  const auto refuse = [&](const std::string& reason) {
    throw Error("cannot write " + in_quotes(output) + ": " + reason);
  };
  std::error_code ignored;
  if (path.empty()) refuse("the name is empty");
  const bool changes_engine =
      arguments.command == Command::add_plan || arguments.command == Command::refit;
  for (const fs::path& source : {path_of(changes_engine ? arguments.new_model : arguments.source),
                                 path_of(arguments.weights), arguments.build.calibration.data}) {
    if (fs::equivalent(path, source, ignored)) {
      refuse("it is the file being read");
    }
  }
  if (fs::exists(path, ignored) && !fs::is_regular_file(path, ignored)) {
    refuse("it is not a regular file");
  }
  if (path.has_parent_path() && !fs::is_directory(path.parent_path(), ignored)) {
    refuse("its folder does not exist");
  }
}

}  // namespace ingot::cli
