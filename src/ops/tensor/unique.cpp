#include "ops/tensor/unique.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "ops/tensor/gather.h"

namespace ingot {
namespace {

/// NaN equals NaN, and follows all numbers.
bool precedes(const Tensor& x, int64_t a, int64_t b) {
  if (x.type() == DataType::uint64) return x.data<uint64_t>()[a] < x.data<uint64_t>()[b];
  if (!is_floating(x.type())) return integer_at(x, a) < integer_at(x, b);
  return real_at(x, a) < real_at(x, b) || (!std::isnan(real_at(x, a)) && std::isnan(real_at(x, b)));
}

const Registered<OperatorEntry> unique_operators{operator_entry<Unique>("Unique", 1, 1)};

}  // namespace

void Unique::infer(Inference& inference) const {
  const ValueInfo& x = inference.inputs[0];
  const Tensor* content = inference.content(0);
  const Dim count =
      content != nullptr ? std::ssize(groups_of(*content)) : inference.unknown_shape(1)[0];
  Shape shape = axis_ ? x.shape : Shape{product(x.shape)};
  const Dim length =
      std::exchange(shape[checked_axis(axis_.value_or(0), std::ssize(shape))], count);
  inference.add_output(x.type, shape);
  const Dim list_lengths[] = {count, length, count};
  for (size_t i = 1; i < std::min<size_t>(inference.output_count, 4); ++i) {
    inference.add_output(DataType::int64, {list_lengths[i - 1]});
  }
}

void Unique::reference(InputTensors inputs, OutputTensors outputs) const {
  const std::vector<Ints> groups = groups_of(inputs[0]);
  Ints firsts;
  Ints inverse(lanes_of(inputs[0]).length);
  Ints counts;
  for (const Ints& group : groups) {
    for (const int64_t member : group) inverse[member] = std::ssize(firsts);
    firsts.push_back(group.front());
    counts.push_back(std::ssize(group));
  }
  AttributeReader along({{"axis", axis_.value_or(0)}});
  const Tensor slices = axis_ ? inputs[0] : inputs[0].reshaped({inputs[0].element_count()});
  Gather(along).reference(std::vector{slices, integer_tensor(firsts)}, outputs.first(1));
  const Ints* lists[] = {&firsts, &inverse, &counts};
  for (size_t i = 1; i < outputs.size(); ++i) {
    convert_elements(integer_tensor(*lists[i - 1]), outputs[i]);
  }
}

Lanes Unique::lanes_of(const Tensor& x) const {
  if (!axis_) return {{x.element_count()}, 0};
  return {x.shape(), checked_axis(*axis_, std::ssize(x.shape()))};
}

std::vector<Ints> Unique::groups_of(const Tensor& x) const {
  const Lanes lanes = lanes_of(x);
  const auto is_before = [&](int64_t a, int64_t b) {
    for (int64_t lane = 0; lane < lanes.count(); ++lane) {
      if (precedes(x, lanes.index(lane, a), lanes.index(lane, b))) return true;
      if (precedes(x, lanes.index(lane, b), lanes.index(lane, a))) return false;
    }
    return false;
  };
  Ints order = first_integers(lanes.length);
  std::ranges::stable_sort(order, is_before);
  std::vector<Ints> groups;
  for (const int64_t position : order) {
    if (groups.empty() || is_before(groups.back().front(), position)) groups.emplace_back();
    groups.back().push_back(position);
  }
  if (!is_sorted_) std::ranges::sort(groups);
  return groups;
}

}  // namespace ingot
