
#include <iostream>

#include "commands/commands.h"
#include "io/platform.h"
#include "io/terminal.h"
#include "trtexec/trtexec.h"

namespace ingot::cli {
namespace {

constexpr int status_failure = 1;
constexpr int status_wrong_usage = 2;

void execute(const Arguments& arguments) {
  show_log_messages(arguments.verbose);
  switch (arguments.command) {
    case Command::build: build_command(arguments); break;
    case Command::add_plan: add_plan_command(arguments); break;
    case Command::refit: refit_command(arguments); break;
    case Command::run: run_command(arguments); break;
    case Command::bench: bench_command(arguments); break;
    case Command::inspect: inspect_command(arguments); break;
    case Command::compare: compare_command(arguments); break;
    case Command::cache: cache_command(arguments); break;
    case Command::doctor: doctor_command(); break;
  }
}

/// `serve` and `chat` are written in Python, which also reads their options.
[[noreturn]] void run_through_python(std::span<const char* const> options) {
  // Unlike -m, this does not import from the current folder.
  std::vector<const char*> words{"python3", "-c",
                                 "import sys; sys.path = list(filter(None, sys.path))\n"
                                 "from ingot._command import main; main()"};
  words.insert(words.end(), options.begin(), options.end());
  become(words);
  const std::string command = options.front();
  throw Error(command + " needs python3 on the PATH, with the package ingot-engine[" + command +
              "]");
}

int status_of(int count, const char* const* words) {
  try {
    const std::string_view name = count > 1 ? words[1] : "";
    if (name == "serve" || name == "chat") run_through_python({words + 1, words + count});
    if (name == "trtexec") return trtexec::run({words + 2, words + count});
    if (count > 0 && path_of(words[0]).stem() == "ingot-trtexec")
      return trtexec::run({words + 1, words + count});
    if (const auto arguments = parse_arguments(count, words)) execute(*arguments);
    if (!std::cout.flush()) throw Error("cannot write to standard output");
    return 0;
  } catch (const UsageError& error) {
    say(std::string("error: ") + error.what() + "\nTry ingot --help, or ingot COMMAND --help.");
    return status_wrong_usage;
  } catch (const std::bad_alloc&) {
    say("error: out of memory");
  } catch (const std::exception& error) {
    say(std::string("error: ") + error.what());
  }
  return status_failure;
}

}  // namespace
}  // namespace ingot::cli

int main(int count, char** given) {
  const std::vector<std::string> texts = ingot::cli::start_in_utf8({given, given + count});
  std::vector<const char*> words;
  for (const std::string& text : texts) words.push_back(text.c_str());
  return ingot::cli::status_of(static_cast<int>(words.size()), words.data());
}
