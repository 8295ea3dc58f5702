#include "plan/lower/caches.h"

#include <algorithm>

#include "ops/tensor/concat.h"
#include "ops/tensor/scatter.h"
#include "ops/tensor/view.h"
#include "plan/steps/pointwise.h"
#include "plan/steps/scatter.h"

namespace ingot {
namespace {

using Update = CachePlanner::Update;

/// Caches are [batch, heads, rows, head size].
constexpr int64_t cache_rank = 4;
constexpr size_t row_axis = 2;

/// A copy that a cache can do without. No pass knows this kind, so it stays a step of its own.
struct OldRowsDesc {
  size_t cache;
  /// If so, it is not of the old rows, but of zeros into the new ones.
  bool appends_zeros = false;

  std::string name() const { return "copy"; }
};

/// Whether one node alone reads its elements.
bool has_one_reader(const Value* value) {
  const auto reads_elements = [](const Node* node) { return !node->output()->known_integers(); };
  return !value->is_output && std::ranges::count_if(value->consumers, reads_elements) == 1;
}

template <class Op>
const Op* producer_of(const Value* value) {
  return value->producer != nullptr ? value->producer->as<Op>() : nullptr;
}

bool is_all_zeros(const Value* value) {
  const Node* producer = value->producer;
  return producer != nullptr && producer->op_type == "Expand" &&
         producer->inputs[0]->known_scalar() == 0;
}

std::optional<Update> update_ending_in(const Graph& graph, size_t output, const Backend& backend) {
  const Value* value = graph.outputs()[output].value;
  if (value->rank() != cache_rank || !is_floating(value->type) || element_bytes(value->type) < 2 ||
      backend.storage_type(value->type, false) != value->type ||
      std::ranges::count(graph.outputs(), value, &Graph::Output::value) != 1) {
    return std::nullopt;
  }
  Update update{.output = output};
  const auto step_back = [&](const Node*& part) {
    part = value->producer;
    value = part->inputs[0];
    return has_one_reader(value);
  };
  const auto* scatter = producer_of<Scatter>(value);
  if (scatter != nullptr && !scatter->reduction && !scatter->takes_tuples &&
      !step_back(update.scatter))
    return std::nullopt;
  const auto* concat = producer_of<Concat>(value);
  if (concat != nullptr && concat->axis(cache_rank) == row_axis) {
    if (!step_back(update.concat) || value->shape[row_axis].is_static()) return std::nullopt;
  }
  update.past = value;
  const Node* view = nullptr;
  if (producer_of<Reshaping>(value) != nullptr && !step_back(view)) return std::nullopt;
  update.input = std::ranges::find(graph.inputs(), value) - graph.inputs().begin();
  const bool is_cache = (update.concat != nullptr || update.scatter != nullptr) &&
                        update.input < graph.inputs().size() && value->rank() == cache_rank &&
                        value->shape[row_axis] == update.past->shape[row_axis];
  return is_cache ? std::optional(update) : std::nullopt;
}

std::vector<Update> find_updates(const Graph& graph, const Backend& backend) {
  std::vector<Update> updates;
  for (size_t output = 0; output < graph.outputs().size() && backend.has_kernels(); ++output) {
    if (const auto update = update_ending_in(graph, output, backend)) updates.push_back(*update);
  }
  return updates;
}

/// The symbol for the input's spare rows. That for the output's is the next.
int spare_symbol(const Graph& graph, size_t cache) {
  return graph.input_symbol_count() - graph.spare_symbol_count() + 2 * static_cast<int>(cache);
}

Shape with_spare_rows(Shape shape, const Dim& spare) {
  shape[row_axis] = shape[row_axis] + spare;
  return shape;
}

}  // namespace

void add_spare_row_symbols(Graph& graph, const Backend& backend) {
  if (std::ssize(graph.symbols()) != graph.input_symbol_count()) return;
  for (size_t left = 2 * find_updates(graph, backend).size(); left > 0; --left) {
    graph.add_spare_symbol("spare_rows");
  }
}

CachePlanner::CachePlanner(const Graph& graph, ScheduleBuilder& builder)
    : graph_(graph), builder_(builder) {
  if (graph.spare_symbol_count() > 0) updates_ = find_updates(graph, builder.backend);
}

Operand CachePlanner::start(size_t number) {
  const Update& update = updates_[number];
  const Value* result = graph_.outputs()[update.output].value;
  const int symbol = spare_symbol(graph_, number);
  Operand whole = builder_.allocate(with_spare_rows(result->shape, graph_.symbols()[symbol + 1]),
                                    first_integers(cache_rank), result->type);
  whole.shape = result->shape;
  builder_.place_output(result, whole);

  const Operand old_rows = whole.seen_as(whole.sliced(row_axis, 0, update.past->shape[row_axis]));
  Operand past =
      builder_.operand(graph_.inputs()[update.input])
          .seen_as(Strided::dense(with_spare_rows(old_rows.shape, graph_.symbols()[symbol])));
  past.shape = old_rows.shape;
  builder_.add_step(OldRowsDesc{number}, {past}, {old_rows});
  return whole;
}

bool CachePlanner::lower(const Node& node) {
  const auto found = std::ranges::find_if(updates_, [&](const Update& update) {
    return &node == update.concat || &node == update.scatter;
  });
  if (found == updates_.end()) return false;
  const bool is_first = &node == found->concat || found->concat == nullptr;
  const Operand whole =
      is_first ? start(found - updates_.begin()) : builder_.operand(node.output());
  if (&node == found->scatter) {
    add_scatter_step(node, whole, builder_);
    return true;
  }
  Dim end = found->past->shape[row_axis];
  for (const Value* part : std::span(node.inputs).subspan(1)) {
    const Operand place = whole.seen_as(whole.sliced(row_axis, end, part->shape[row_axis]));
    Operand rows = builder_.operand(part);
    rows.shape = place.shape;  // Equal, or both empty, in every run that passes the requirements.
    if (is_all_zeros(part) && !builder_.backend.uses_host_memory()) {
      builder_.add_step(OldRowsDesc{size_t(found - updates_.begin()), true}, {}, {place});
    } else {
      builder_.add_copy(rows, place);
    }
    end = end + part->shape[row_axis];
  }
  return true;
}

void CachePlanner::finish(Schedule& schedule) const {
  for (int number = 0; number < std::ssize(schedule.steps); ++number) {
    Step& step = schedule.steps[number];
    const auto* desc = step.as<OldRowsDesc>();
    if (desc == nullptr) continue;
    const Update& update = updates_[desc->cache];
    if (desc->appends_zeros) {
      std::ranges::find(schedule.caches, update.input, &Schedule::Cache::input)
          ->zero_fills.push_back(number);
      const DataType type = step.outputs[0].type;
      const Instruction zero{
          .kind = Instruction::Kind::literal, .type = type, .literal = filled_tensor(type, {}, 0)};
      Step fill = pointwise_step({zero}, {}, step.outputs[0]);
      fill.origins = step.origins;
      step = std::move(fill);
      continue;
    }
    const int symbol = spare_symbol(graph_, desc->cache);
    schedule.caches.push_back({update.input, update.output, row_axis, symbol, symbol + 1, number});
    schedule.buffers[update.input].elements =
        product(with_spare_rows(step.inputs[0].shape, graph_.symbols()[symbol]));
    Step copy = pointwise_step({{.kind = Instruction::Kind::load, .type = step.inputs[0].type}},
                               step.inputs, step.outputs[0]);
    copy.origins = step.origins;
    step = std::move(copy);
  }
}

}  // namespace ingot
