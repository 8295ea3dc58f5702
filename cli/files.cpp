#include "files.h"

#include "terminal.h"

namespace ingot::cli {

namespace fs = std::filesystem;

bool names_engine(const Arguments& arguments) {
  if (!is_engine_file(arguments.source)) return false;
  std::vector<std::string> refused = arguments.model_only_options;
  for (const auto& [name, range] : arguments.build.shapes) {
    if (arguments.command == Command::inspect) {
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
  Engine engine = build(arguments.source, options);
  clear_progress();
  return engine;
}

Engine build_or_load(const Arguments& arguments) {
  if (names_engine(arguments)) {
    return load(arguments.source, {arguments.build.device, arguments.build.threads,
                                   arguments.strict, arguments.ignore_stored_code});
  }
  if (arguments.strict || arguments.ignore_stored_code) {
    throw UsageError(
        in_quotes(arguments.source) +
        " is not an engine, and only an engine takes --strict and --ignore-stored-code");
  }
  return build_model(arguments);
}

void check_output(const Arguments& arguments) {
  const fs::path path = arguments.output;
  const auto refuse = [&](const std::string& reason) {
    throw Error("cannot write " + in_quotes(arguments.output) + ": " + reason);
  };
  std::error_code ignored;
  if (path.empty()) refuse("the name is empty");
  if (arguments.command != Command::add_plan && fs::equivalent(path, arguments.source, ignored)) {
    refuse("it is the file being read");
  }
  if (fs::exists(path, ignored) && !fs::is_regular_file(path, ignored)) {
    refuse("it is not a regular file");
  }
  if (path.has_parent_path() && !fs::is_directory(path.parent_path(), ignored)) {
    refuse("its folder does not exist");
  }
}

}  // namespace ingot::cli
