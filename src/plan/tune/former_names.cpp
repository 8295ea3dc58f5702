#include "plan/tune/former_names.h"

#include <algorithm>

namespace ingot {
namespace {

/// A part of a name in release 0.1.0, and what took its place.
constexpr std::pair<std::string_view, std::string_view> renamed_parts[] = {
    {"_turns", "_pingpong"},       {"_joint", "_cooperative"}, {"_shared", "_multicast"},
    {"_split", "_splitk"},         {"plain", "simt"},          {"few_rows", "gemv"},
    {"short_lanes", "short_rows"}, {"suppress", "nms"},        {"lanes", "depthwise"},
};

std::string renamed(std::string name) {
  for (const auto& [former, current] : renamed_parts) {
    const size_t place = name.find(former);
    if (place != std::string::npos) name.replace(place, former.size(), current);
  }
  return name;
}

}  // namespace

const Tactic* find_stored_tactic(std::span<const Tactic> offered, const std::string& stored_name) {
  // The step may have been fused with others since, into one that takes the tactic only in parts.
  const std::string current = renamed(stored_name);
  for (const std::string& name :
       {stored_name, current, text("unfused({})", stored_name), text("unfused({})", current)}) {
    const auto found = std::ranges::find(offered, name, &Tactic::name);
    if (found != offered.end()) return &*found;
  }
  return nullptr;
}

bool has_successors(const std::string& stored_name, const std::string& step_kind) {
  return stored_name == step_kind && (step_kind == "reduce" || step_kind == "softmax");
}

}  // namespace ingot
