// Chooses the values of dynamic sizes that tactics are tuned for.
#pragma once

#include "import/importer.h"

namespace ingot {

/// The symbol values to tune for, the most typical first. A symbol takes the `opt` of its range if
/// the user gave one. Otherwise a first axis takes each of `batches`, a four-axis input's height
/// and width take 224, and any other axis 128, halved until the model accepts them.
/// A decoder also gets one new token, and a long prompt if its batch is fixed. Empty if the model
/// accepts no sizes.
std::vector<SymbolValues> typical_sizes(const Graph& graph, const std::vector<SymbolRange>& ranges,
                                        const Ints& batches);

/// Where `typical_sizes` finds none, the end of a sentence that says so: the axes whose default
/// sizes a node refuses, and that node's reason.
std::string explain_refusal(const Graph& graph, const std::vector<SymbolRange>& ranges,
                            int64_t batch);

}  // namespace ingot
