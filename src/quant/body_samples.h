// Turns a graph's samples into those of the graphs that its If and Loop nodes call.
#pragma once

#include <deque>

#include "quant/samples.h"
#include "quant/trial_builder.h"

namespace ingot::quant {

/// Runs `graph` in FP32, and records what each of `bodies_of(call)` is fed. A body that no sample
/// reaches gets none. Of a long Loop, ever fewer of the later trips are kept.
std::deque<SampleStore> samples_of_bodies(const Graph& graph, const Node& call,
                                          const SampleStore& samples,
                                          const TrialBuilder& trial_builder);

using GraphVisitor = std::function<void(Graph& graph, const SampleStore& samples,
                                        const TrialBuilder& trial_builder)>;

/// Calls `visit` with the graph, and then with each graph below it that the samples reach.
void for_each_reached_graph(Graph& graph, const SampleStore& samples,
                            const TrialBuilder& trial_builder, const GraphVisitor& visit);

/// One whose engines are for a body, and in FP32.
TrialBuilder for_bodies(const TrialBuilder& trial_builder);

}  // namespace ingot::quant
