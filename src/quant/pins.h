// The layers whose precision the user has fixed.
#pragma once

#include <set>

#include "quant/layers.h"

namespace ingot::quant {

using LayerPrecisions = std::vector<std::pair<std::string, std::string>>;
/// By a product's name in the model: those of the products with the same input, which rewrites
/// merge.
using Siblings = std::map<std::string, std::vector<std::string>>;

/// `pattern` may have * for any text, and ? for any character.
bool matches_pattern(std::string_view name, std::string_view pattern);

/// Takes a graph that has not been rewritten.
Siblings find_siblings(Graph& graph);
void add_merged_names(Layers& layers, const Graph& graph, const Siblings& siblings);

void check_layer_precisions(const LayerPrecisions& precisions);
/// Throws for a pattern that fits none of the names.
void expect_matches(const LayerPrecisions& precisions, const std::set<std::string>& node_names);
bool asks_for(const LayerPrecisions& precisions, std::string_view precision);
/// Exempts the nodes whose precision is "fp32", in subgraphs too. Takes a graph that has not been
/// rewritten.
void pin_nodes_to_fp32(Graph& graph, const LayerPrecisions& precisions);
/// For a device that stores each tensor in its own type.
void warn_of_narrow_pinned_nodes(Graph& graph);
/// Throws for an 8-bit pin that fits none of the layers' names.
void expect_8_bit_layers(const Graph& graph, const std::vector<std::string>& layer_names,
                         const LayerPrecisions& precisions);

/// By layer: whether it must run in 8 bits, or must not.
using Pins = std::vector<std::optional<bool>>;
Pins find_pins(const Layers& layers, const LayerPrecisions& precisions);
/// Keeps the layers whose input has no range out of 8 bits, and warns with the `reason`.
void pin_layers_without_range(const Layers& layers, Pins& pins, std::string_view reason);

}  // namespace ingot::quant
