#pragma once

#include "rewrite/rewrite.h"
#include "runtime/engine_file.h"

namespace ingot {

TensorInfo describe_tensor(const std::string& name, const Value& value);

/// The JSON that `Engine::inspect` returns.
std::string describe_engine(const Graph& graph, const Schedule& schedule, const Plan& plan,
                            const EngineSettings& settings, const RewriteReport& rewrites);

/// The rewrites that a description lists.
RewriteReport described_rewrites(const std::string& description);

}  // namespace ingot
