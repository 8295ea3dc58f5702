// Profiles for the eye: a page of its own, and a trace for Perfetto or Chrome.
#pragma once

#include "commands/arguments.h"

namespace ingot::cli {

/// What `ingot inspect --html` writes. Steps are timed if the engine can run here.
void write_report(const Arguments& arguments);
void write_trace(const std::string& path, const std::vector<StepTime>& steps);

/// The files of report/ as one page, without its data.
std::string_view report_page();

}  // namespace ingot::cli
