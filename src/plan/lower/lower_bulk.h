#pragma once

#include "graph/graph.h"

namespace ingot {

class ConcatPlanner;
class ScheduleBuilder;

/// Whether the node becomes steps of `bulk_work.h`, for which every back end has kernels.
bool has_bulk_form(const Node& node);
/// Whether those steps find the node's sizes themselves, so that the host need not read its inputs.
bool counts_own_results(const Node& node);
void lower_bulk(const Node& node, ScheduleBuilder& builder, ConcatPlanner& concats);

}  // namespace ingot
