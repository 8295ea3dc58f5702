#include "ops/tensor/embedding_bag.h"

#include "ops/math/scalar.h"

namespace ingot {

void EmbeddingBag::infer(Inference& inference) const {
  const InputInfos& inputs = inference.inputs;
  inference.require_floating(table);
  if (inputs[table].rank() != 2) fail("the table {} must have 2 axes", inputs[table].shape);
  for (const size_t list : {indices, starts, ends}) {
    if (inputs[list].type == DataType::int64 && inputs[list].rank() == 1) continue;
    fail("input {} must be a list of int64, but is {} {}", list, inputs[list].type,
         inputs[list].shape);
  }
  inference.require_at_least(inputs[starts].shape[0], inputs[ends].shape[0],
                             "there are {} starts for {} ends",
                             {inputs[starts].shape, inputs[ends].shape});
  if (inputs.has(weights)) {
    inference.require_same_type(table, weights);
    inference.require_shape(weights, inputs[indices].shape, "the weights");
  }
  inference.add_output(inputs[table].type, {inputs[ends].shape[0], inputs[table].shape[1]});
}

void EmbeddingBag::reference(InputTensors inputs, OutputTensors outputs) const {
  const formulas::Bags bags{inputs[indices].data<int64_t>(), inputs[starts].data<int64_t>(),
                            inputs[ends].data<int64_t>(),    inputs[indices].element_count(),
                            inputs[ends].element_count(),    inputs[table].shape()[0],
                            inputs[table].shape()[1]};
  const bool has_weights = inputs.size() > weights && is_present(inputs[weights]);
  const bool is_max = mode == formulas::BagMode::max;
  for (Position at({bags.count, bags.columns}); at.is_valid(); at.advance()) {
    double total = is_max ? formulas::lowest() : 0;
    double count = 0;
    for (int64_t i = bags.place(bags.starts[at[0]]); i < bags.place(bags.ends[at[0]]);
         ++i, ++count) {
      if (bags.row(i) < 0) fail("index {} is out of range for {} rows", bags.indices[i], bags.rows);
      const double value = real_at(inputs[table], bags.row(i) * bags.columns + at[1]) *
                           (has_weights ? real_at(inputs[weights], i) : 1);
      total = apply({is_max ? ScalarOp::max : ScalarOp::add}, total, value, 0.0);
    }
    set_real(outputs[0], at.flat(), mode == formulas::BagMode::mean ? total / count : total);
  }
}

namespace {

const Registered<OperatorEntry> embedding_bag_operator{
    operator_entry<EmbeddingBag>("ingot.EmbeddingBag", 4, 5)};

}  // namespace
}  // namespace ingot
