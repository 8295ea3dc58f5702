// What the --dump flags print, and the --export flags write as JSON.
#pragma once

#include "trtexec/timing.h"

namespace ingot::cli::trtexec {

void export_layers(const Engine& engine, const Flags& flags);
void export_times(const std::vector<RunTimes>& runs, const Flags& flags);
void export_outputs(const Engine& engine, const Tensors& inputs, const Flags& flags);
void export_profile(const Engine& engine, const Tensors& inputs, const Flags& flags);

}  // namespace ingot::cli::trtexec
