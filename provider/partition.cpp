#include "partition.h"

#include <algorithm>
#include <optional>

#include "saved_engines.h"

namespace ingot::provider {
namespace {

class Partitioner {
 public:
  Partitioner(const Ort::ConstGraph& graph, const Settings& settings)
      : settings_(settings), nodes_(graph.GetNodes()), writer_(graph) {}

  Partition run() {
    for (const Ort::ConstNode& node : nodes_) leave_if_asked_or_unknown(node);
    for (bool has_changed = true; has_changed;) {
      result_.groups = groups();
      // Borders are cheap to check, so they settle before any model is read.
      has_changed =
          std::ranges::any_of(result_.groups,
                              [&](const Nodes& group) { return leave_bad_border(group); }) ||
          std::ranges::any_of(result_.groups,
                              [&](const Nodes& group) { return leave_first_refused(group); });
    }
    return result_;
  }

 private:
  void leave(const Ort::ConstNode& node, const std::string& reason) {
    if (left_.insert(node.GetId()).second) result_.left[reason].push_back(node);
  }

  void leave_if_asked_or_unknown(const Ort::ConstNode& node) {
    if (is_saved_engine(node)) {
      left_.insert(node.GetId());
    } else if (settings_.nodes_to_leave.contains(node.GetName()) ||
               settings_.operators_to_leave.contains(node.GetOperatorType()) ||
               settings_.operators_to_leave.contains(operator_name(node))) {
      leave(node, "the options say so");
    } else if (ingot_supports_operator(operator_name(node).c_str()) == 0) {
      leave(node, "Ingot does not have the operator " + operator_name(node));
    }
  }

  /// A group is the nodes that have equally many of the host's turns behind them.
  std::vector<Nodes> groups() const {
    std::map<std::string, int> turns_before;
    std::map<int, Nodes> by_turn;
    for (const Ort::ConstNode& node : nodes_) {
      int turn = 0;
      for (const auto& value : values_read_by(node))
        turn = std::max(turn, turns_before[value.GetName()]);
      // Ingot has the odd turns.
      const bool is_ours = !left_.contains(node.GetId());
      if ((turn % 2 == 1) != is_ours) ++turn;
      for (const auto& value : values_written_by(node)) turns_before[value.GetName()] = turn;
      if (is_ours) by_turn[turn].push_back(node);
    }
    std::vector<Nodes> groups;
    for (auto& [turn, group] : by_turn) groups.push_back(std::move(group));
    return groups;
  }

  bool leave_bad_border(const Nodes& group) {
    const Border border(group);
    std::map<std::string, std::string> faults;
    for (const auto& value : border.inputs) {
      if (is_numeric_tensor(value) && !has_known_rank(value)) {
        faults[value.GetName()] = "ONNX Runtime does not know the rank of an input";
      }
    }
    for (const Values* side : {&border.inputs, &border.outputs}) {
      for (const auto& value : *side) {
        if (!is_numeric_tensor(value))
          faults[value.GetName()] = "an input or output is not a plain tensor of numbers";
      }
    }
    if (faults.empty()) return false;
    for (const Ort::ConstNode& node : group) {
      for (const Values& values : {values_read_by(node), values_written_by(node)}) {
        for (const auto& value : values) {
          if (const auto fault = faults.find(value.GetName()); fault != faults.end())
            leave(node, fault->second);
        }
      }
    }
    return true;
  }

  std::optional<std::string> refusal_of(std::span<const Ort::ConstNode> nodes) {
    Border border(nodes);
    std::erase_if(border.outputs, [](const auto& value) { return !is_numeric_tensor(value); });
    if (border.outputs.empty()) return std::nullopt;
    try {
      check(ingot_check_file(writer_.write(nodes, border).c_str(), settings_.options.get()));
      return std::nullopt;
    } catch (const std::filesystem::filesystem_error&) {
      throw;
    } catch (const std::exception& error) {
      return error.what();
    }
  }

  /// Attributes, types and shapes decide as well, so only Ingot's importer knows. This bisects for
  /// the shortest start of the group that it refuses.
  bool leave_first_refused(const Nodes& group) {
    std::optional<std::string> reason = refusal_of(group);
    if (!reason) return false;
    size_t accepted = 0;
    size_t refused = group.size();
    while (accepted + 1 < refused) {
      const size_t middle = (accepted + refused) / 2;
      const std::optional<std::string> found = refusal_of(std::span(group).first(middle));
      (found ? refused : accepted) = middle;
      if (found) reason = found;
    }
    leave(group[accepted], *reason);
    return true;
  }

  const Settings& settings_;
  Nodes nodes_;
  ModelWriter writer_;
  std::set<size_t> left_;
  Partition result_;
};

}  // namespace

Partition partition(const Ort::ConstGraph& graph, const Settings& settings) {
  return Partitioner(graph, settings).run();
}

}  // namespace ingot::provider
