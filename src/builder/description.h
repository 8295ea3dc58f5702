// The JSON description of an engine, which `ingot inspect` shows.
#pragma once

#include "ingot/engine.h"
#include "rewrite/rewrite.h"
#include "runtime/engine_file.h"

namespace ingot {

TensorInfo describe_tensor(const std::string& name, const Value& value);

/// "cpu" or "cuda".
std::string kind_of(const Backend& backend);

/// The JSON that `Engine::inspect` returns. Its steps are those of `plan`.
std::string describe_engine(const Graph& graph, const Schedule& schedule, const Backend& backend,
                            const Plan& plan, const EngineIndex& index,
                            const RewriteReport& rewrites);

/// The steps that a description lists, in the order of a plan, and the target of that plan.
std::pair<std::string, std::vector<StepIdentity>> described_steps(const std::string& description);

/// The rewrites that a description lists.
RewriteReport described_rewrites(const std::string& description);

}  // namespace ingot
