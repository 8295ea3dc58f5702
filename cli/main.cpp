#include <iostream>

#include "commands.h"
#include "terminal.h"

namespace ingot::cli {
namespace {

constexpr int status_failure = 1;
constexpr int status_wrong_usage = 2;

void execute(const Arguments& arguments) {
  show_log_messages(arguments.verbose);
  switch (arguments.command) {
    case Command::build: build_command(arguments); break;
    case Command::add_plan: add_plan_command(arguments); break;
    case Command::run: run_command(arguments); break;
    case Command::bench: bench_command(arguments); break;
    case Command::inspect: inspect_command(arguments); break;
    case Command::cache: cache_command(arguments); break;
  }
}

int status_of(int count, const char* const* words) {
  try {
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

int main(int count, char** words) { return ingot::cli::status_of(count, words); }
