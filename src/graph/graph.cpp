#include "graph/graph.h"

#include <algorithm>
#include <set>

#include "core/limits.h"
#include "core/tensors.h"
#include "core/text.h"

namespace ingot {
namespace {

bool is_unused(const Value* value) { return value->consumers.empty() && !value->is_output; }

void drop_use(Value* value, const Node* node) {
  if (value == nullptr) return;
  value->consumers.erase(std::ranges::find(value->consumers, node));
}

}  // namespace

ValueInfo ValueInfo::of(Tensor tensor) {
  ValueInfo info{tensor.type(), to_shape(tensor.shape()), {}, {}};
  info.constant = std::move(tensor);
  return info;
}

std::optional<Shape> ValueInfo::known_integers() const {
  if (constant && !is_floating(type)) return to_shape(integers_of(*constant));
  return sizes;
}

std::optional<double> ValueInfo::known_scalar() const {
  if (!constant || constant->element_count() != 1) return std::nullopt;
  return real_at(*constant, 0);
}

bool Requirement::holds(const SymbolValues& symbols) const {
  const int64_t a = left.evaluate(symbols);
  const int64_t b = right.evaluate(symbols);
  if (kind == Kind::at_least) return a >= b;
  return a == b || (kind == Kind::broadcastable && (a == 1 || b == 1));
}

std::string Requirement::explain(const std::vector<Shape>& actual_shapes) const {
  std::string result;
  size_t done = 0;
  for (const Shape& shape : actual_shapes) {
    const size_t slot = message.find("{}", done);
    if (slot == std::string::npos) break;
    result += message.substr(done, slot - done) + to_string(shape);
    done = slot + 2;
  }
  return result + message.substr(done);
}

bool has_exemption(const std::vector<Origin>& origins) {
  return std::ranges::any_of(
      origins, [](const Origin& origin) { return origin.exemption != Exemption::none; });
}

std::string to_string(const Origin& origin) {
  return text("node {} ({})", in_quotes(origin.name), origin.op_type);
}

Dim Graph::add_symbol(std::string name) {
  return symbols_.emplace_back(Dim::symbol(static_cast<int>(symbols_.size()), std::move(name)));
}

void Graph::add_spare_symbol(std::string name) {
  add_symbol(std::move(name));
  ++input_symbol_count_;
  ++spare_symbol_count_;
}

Value* Graph::add_value(ValueInfo info) {
  check_limit(&Limits::rank, info.rank(), "a tensor's axes");
  if (is_static(info.shape)) {
    const Dim bytes = product(info.shape) * static_cast<int64_t>(element_bytes(info.type));
    check_limit(&Limits::tensor_bytes, bytes.value(), "a tensor's bytes");
  }
  Value& value = values_.emplace_back();
  static_cast<ValueInfo&>(value) = std::move(info);
  value.id = static_cast<int>(values_.size()) - 1;
  return &value;
}

Value* Graph::add_input(std::string name, DataType type, Shape shape) {
  Value* value = add_value({type, std::move(shape), {}, {}});
  value->name = std::move(name);
  input_symbol_count_ = static_cast<int>(symbols_.size());
  return inputs_.emplace_back(value);
}

Value* Graph::replace_input(Value* old, DataType type, Shape shape) {
  Value* value = add_value({type, std::move(shape), {}, {}});
  value->name = std::exchange(old->name, {});
  return *std::ranges::find(inputs_, old) = value;
}

void Graph::replace_output(size_t index, Value* value) {
  Value* old = std::exchange(outputs_[index].value, value);
  old->is_output = std::ranges::count(outputs_, old, &Output::value) > 0;
  value->is_output = true;
  if (old->producer != nullptr && old->name == outputs_[index].name)
    std::swap(old->name, value->name);
}

Value* Graph::add_constant(Tensor tensor) { return add_value(ValueInfo::of(std::move(tensor))); }

void Graph::add_output(std::string name, Value* value) {
  value->is_output = true;
  outputs_.push_back({std::move(name), value});
}

Node& Graph::insert(Node node, std::vector<ValueInfo> outputs, Node* before) {
  const auto position =
      nodes_.insert(before != nullptr ? before->position : nodes_.end(), std::move(node));
  Node& added = *position;
  added.position = position;
  for (Value* input : added.inputs) {
    if (input != nullptr) input->consumers.push_back(&added);
  }
  for (ValueInfo& info : outputs) {
    added.outputs.emplace_back(add_value(std::move(info)))->producer = &added;
  }
  return added;
}

void Graph::set_input(Node& node, size_t index, Value* value) {
  drop_use(node.inputs[index], &node);
  node.inputs[index] = value;
  value->consumers.push_back(&node);
}

void Graph::replace_uses(Value* from, Value* to) {
  if (to->name.empty()) to->name = from->name;
  for (Node* consumer : from->consumers) {
    *std::ranges::find(consumer->inputs, from) = to;
    to->consumers.push_back(consumer);
  }
  from->consumers.clear();
  if (!from->is_output) return;
  for (Output& output : outputs_) {
    if (output.value == from) output.value = to;
  }
  from->is_output = false;
  to->is_output = true;
}

int Graph::remove_if_unused(Node& node) {
  int removed = 0;
  std::set<Node*> pending{&node};
  while (!pending.empty()) {
    Node* next = pending.extract(pending.begin()).value();
    // A check is there for its requirement, not for its result.
    if (next->op_type == "ingot.Check" || !std::ranges::all_of(next->outputs, is_unused)) continue;
    for (Value* input : next->inputs) {
      drop_use(input, next);
      if (input == nullptr || !is_unused(input)) continue;
      if (input->producer != nullptr) {
        pending.insert(input->producer);
      } else {
        input->constant.reset();  // Frees weights that a rewrite has replaced.
      }
    }
    for (Value* output : next->outputs) {
      output->producer = nullptr;
      output->constant.reset();
    }
    nodes_.erase(next->position);
    ++removed;
  }
  return removed;
}

}  // namespace ingot
