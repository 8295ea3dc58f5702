// The step for an operator that has kernels but no lowering of its own.
#pragma once

#include "ops/operator.h"
#include "plan/schedule/step.h"

namespace ingot {

/// The inputs are those of the node that are present. All operands are dense, in the plain order,
/// and stored as the back end stores their values. Back ends list their tactics for it under the
/// operator's class.
struct NodeDesc {
  const Node* node;

  std::string name() const { return node->op_type; }
  bool may_fault() const { return true; }
  std::type_index table_key() const {
    const Operator& op = *node->op;
    return typeid(op);
  }
};

/// The operator of a step that is known to be a `NodeDesc` for one.
template <class Op>
const Op& operator_of(const Step& step) {
  return *step.get<NodeDesc>().node->as<Op>();
}

}  // namespace ingot
