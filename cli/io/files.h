// The files that a command line names.
#pragma once

#include "commands/arguments.h"

namespace ingot::cli {

/// Whether the source is an engine. If it is, options that only a build can use are refused.
bool names_engine(const Arguments& arguments);
Engine build_model(const Arguments& arguments);
Engine build_or_load(const Arguments& arguments);

/// Fails now, not after a long build, if the output plainly cannot or should not be written.
void check_output(const Arguments& arguments, const std::string& output);
inline void check_output(const Arguments& arguments) { check_output(arguments, arguments.output); }
void write_text(const std::string& path, const std::string& text);

}  // namespace ingot::cli
