// Gathers element-wise steps into trees, whose inner buffers exist only as index arithmetic.
#include <algorithm>

#include "plan/lower/passes/passes.h"
#include "plan/lower/passes/schedule_editor.h"
#include "plan/lower/passes/splice.h"
#include "plan/schedule/unfused_form.h"
#include "plan/steps/pointwise.h"

namespace ingot {
namespace {

// These bound a kernel's arguments and its compile time.
constexpr size_t most_links = 24;
constexpr size_t most_tree_inputs = 48;
constexpr int64_t most_tree_instructions = 320;
/// Below this many elements a step costs little more than its launch.
constexpr double few_elements = 1 << 16;

/// Reading across memory is left to a step of its own, which does it in tiles.
bool is_transposed(const Operand& operand) {
  return !has_contiguous_rows(operand) && std::ranges::count(operand.strides, Dim(1)) > 0 &&
         usual_count(operand.shape) > few_elements;
}

/// The instructions of the last link, with those of others written out wherever it reads them.
int64_t written_out_size(const std::vector<Step>& links) {
  std::map<int, int64_t> by_buffer;
  int64_t size = 0;
  for (const Step& link : links) {
    size = std::ssize(link.get<PointwiseDesc>().program);
    for (const Operand& input : link.inputs) {
      if (by_buffer.contains(input.buffer)) size += by_buffer[input.buffer];
    }
    by_buffer[link.outputs[0].buffer] += size;
  }
  return size;
}

class TreeFinder {
 public:
  explicit TreeFinder(Schedule& schedule) : editor_(schedule) {}

  /// Works from the end, so that a buffer goes only when all of its readers are in one tree.
  void run() {
    for (size_t position = editor_.size(); position-- > 0;) {
      if (editor_.exists(position) && editor_[position].as<PointwiseDesc>()) form_tree(position);
    }
    editor_.finish();
  }

 private:
  using Members = std::set<size_t>;

  bool are_all_pointwise(const Members& steps) const {
    return std::ranges::all_of(steps, [&](size_t number) {
      const Step& step = editor_[number];
      return step.as<PointwiseDesc>() && std::ranges::none_of(step.inputs, is_transposed);
    });
  }

  /// Whether one launch can stand for all the writers of a Concat or a Pad, of which this is the
  /// last.
  bool ends_join(size_t position) const {
    const int buffer = editor_[position].outputs[0].buffer;
    const Members& writers = editor_.writers(buffer);
    const Members& readers = editor_.readers(buffer);
    return writers.size() > 1 && *writers.rbegin() == position && are_all_pointwise(writers) &&
           (readers.empty() || *readers.begin() > position) &&
           editor_.in_one_segment(*writers.begin(), position) && is_within_limits(writers);
  }

  bool can_inline(int buffer, const Members& members) const {
    const Members& writers = editor_.writers(buffer);
    const Members& readers = editor_.readers(buffer);
    if (!editor_.is_internal(buffer) || *writers.rbegin() >= *readers.begin() ||
        !std::ranges::includes(members, readers) || !are_all_pointwise(writers)) {
      return false;
    }
    double reads = 0;
    for (const size_t reader : readers) {
      if (takes_indices_from(editor_[reader], buffer)) return false;
      for (const Operand& input : editor_[reader].inputs) {
        if (input.buffer != buffer) continue;
        if (is_transposed(input)) return false;
        reads += usual_count(input.shape);
      }
    }
    const double elements = usual_count({editor_.schedule.buffers[buffer].elements});
    return reads <= std::max(2 * elements, few_elements);
  }

  std::vector<Step> steps_of(const Members& members) const {
    std::vector<Step> steps;
    for (const size_t member : members) steps.push_back(editor_[member]);
    return steps;
  }

  bool is_within_limits(const Members& members) const {
    if (members.size() > most_links) return false;
    std::vector<Step> links = steps_of(members);
    size_t inputs = 0;
    for (const Step& link : links) inputs += link.inputs.size();
    links.push_back(pointwise_step({{}}, {links.back().outputs[0]}, links.back().outputs[0]));
    return inputs <= most_tree_inputs && written_out_size(links) <= most_tree_instructions;
  }

  Members grown(Members members) const {
    for (auto member = members.rbegin(); member != members.rend(); ++member) {
      // Writers come before their readers, so those that join are visited later.
      const size_t reader = *member;
      for (const Operand& input : editor_[reader].inputs) {
        if (!can_inline(input.buffer, members)) continue;
        Members more = editor_.writers(input.buffer);
        more.insert(members.begin(), members.end());
        if (is_within_limits(more)) members.insert(more.begin(), more.end());
      }
    }
    return members;
  }

  /// Sends the writers of a buffer to another, which a last link copies.
  void add_root_for_join(std::vector<Step>& links) {
    const Operand last = links.back().outputs[0];
    const Buffer buffer = editor_.schedule.buffers[last.buffer];
    const Operand whole = last.seen_as(Strided::dense({buffer.elements}));
    Operand inner = whole;
    inner.buffer = editor_.add_buffer(buffer);
    for (Step& link : links) {
      if (link.outputs[0].buffer == whole.buffer) link.outputs[0].buffer = inner.buffer;
    }
    links.push_back(
        pointwise_step({{.kind = Instruction::Kind::load, .type = whole.type}}, {inner}, whole));
  }

  void form_tree(size_t position) {
    const bool is_join = ends_join(position);
    if (!is_join && !are_all_pointwise({position})) return;
    const Members members =
        grown(is_join ? editor_.writers(editor_[position].outputs[0].buffer) : Members{position});
    if (members.size() == 1) return;
    const std::vector<Step> parts = steps_of(members);
    PointwiseTreeDesc tree{parts};
    if (is_join) add_root_for_join(tree.links);

    Step step{tree, {}, tree.links.back().outputs};
    for (const Step& link : tree.links) {
      for (const Operand& input : link.inputs) {
        if (!tree.is_inner(input.buffer)) step.inputs.push_back(input);
      }
      // An index out of range is reported under the first origin.
      const bool leads = has_lookups(link.get<PointwiseDesc>().program);
      step.origins = leads ? merged_origins(link.origins, step.origins)
                           : merged_origins(step.origins, link.origins);
    }
    const bool is_large = usual_count(step.outputs[0].shape) > few_elements;
    set_unfused_form(step, parts, editor_.schedule, is_large);
    for (const size_t member : members) {
      if (member != position) editor_.remove(member);
    }
    editor_.replace(position, std::move(step));
  }

  ScheduleEditor editor_;
};

}  // namespace

void form_pointwise_trees(Schedule& schedule) { TreeFinder(schedule).run(); }

}  // namespace ingot
