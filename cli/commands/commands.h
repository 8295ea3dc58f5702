// The subcommands of `ingot`.
#pragma once

#include "commands/arguments.h"

namespace ingot::cli {

void build_command(const Arguments& arguments);
void add_plan_command(const Arguments& arguments);
void refit_command(const Arguments& arguments);
void run_command(const Arguments& arguments);
void bench_command(const Arguments& arguments);
void inspect_command(const Arguments& arguments);
void compare_command(const Arguments& arguments);
void cache_command(const Arguments& arguments);
void doctor_command();

}  // namespace ingot::cli
