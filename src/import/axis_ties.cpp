#include "import/axis_ties.h"

#include <algorithm>
#include <limits>

#include "core/dim_symbols.h"
#include "core/text.h"
#include "ops/operator.h"

namespace ingot::onnx {
namespace {

constexpr char variant_mark = '~';

/// The size where all symbols are `base`, but those in `doubled` are twice that. NaN if no tensor
/// is that large.
double size_at(const Dim& size, int64_t base, const std::vector<int>& doubled = {}) {
  SymbolValues symbols(size.symbols_needed(), base);
  for (const int symbol : doubled) {
    if (symbol < std::ssize(symbols)) symbols[symbol] *= 2;
  }
  try {
    return static_cast<double>(size.evaluate(symbols));
  } catch (const Error&) {
    return std::numeric_limits<double>::quiet_NaN();
  }
}

std::set<int> symbols_in_both(const Dim& left, const Dim& right) {
  std::set<int> symbols = symbols_in(left);
  symbols.merge(symbols_in(right));
  return symbols;
}

}  // namespace

void AxisTies::start_attempt() {
  auto leaders = std::move(leaders_);
  *this = AxisTies();
  leaders_ = std::move(leaders);
}

/// Gives an entry to each symbol that is not an input axis's, and so has no namesake.
void AxisTies::cover(const Graph& graph) {
  for (size_t number = axes_.size(); number < graph.symbols().size(); ++number) {
    axes_.push_back({"", static_cast<int>(number)});
    tied_.push_back(graph.symbols()[number]);
    trusted_.push_back(graph.symbols()[number]);
  }
}

std::string AxisTies::leader_of(std::string key) const {
  while (leaders_.contains(key)) key = leaders_.at(key);
  return key;
}

Dim AxisTies::size_of(const std::string& key, const std::string& hint, const std::string& name,
                      Graph& graph) {
  const auto [entry, is_new] = symbol_by_key_.emplace(leader_of(key), graph.symbols().size());
  if (!is_new) return graph.symbols()[entry->second];
  // A stored graph tells its symbols apart by their names.
  std::string unique = name;
  while (!names_.insert(unique).second) unique += variant_mark + std::to_string(entry->second);
  graph.add_symbol(unique);
  cover(graph);
  const int namesake = symbol_by_hint_.emplace(hint, entry->second).first->second;
  axes_.back() = {entry->first, namesake};
  trusted_.back() = graph.symbols()[namesake];
  has_namesakes_ = has_namesakes_ || namesake != entry->second;
  return graph.symbols().back();
}

Dim AxisTies::tied(const Dim& size) const {
  if (!has_new_ties_ || size.is_static()) return size;
  const auto stays = [&](int symbol) { return tied_[symbol].as_symbol() == symbol; };
  return std::ranges::all_of(symbols_in(size), stays) ? size : simplified_with(size, tied_);
}

Dim AxisTies::trusting_names(const Dim& size) const {
  return has_namesakes_ ? simplified_with(size, trusted_) : size;
}

std::string AxisTies::hint_of(const Dim& size, const Graph& graph) {
  cover(graph);
  return to_string(trusting_names(size));
}

void AxisTies::apply_to(Value& value) const {
  if (!has_new_ties_) return;
  for (Dim& size : value.shape) size = tied(size);
  if (!value.sizes) return;
  for (Dim& size : *value.sizes) size = tied(size);
}

bool AxisTies::are_namesakes(int a, int b) const { return axes_[a].namesake == axes_[b].namesake; }

void AxisTies::tie(int a, int b) {
  const int one = tied_[a].as_symbol().value();
  const int other = tied_[b].as_symbol().value();
  if (one == other) return;
  const auto [first, second] = std::minmax(one, other);
  leaders_[axes_[second].key] = axes_[first].key;
  std::ranges::replace(tied_, Dim(tied_[second]), Dim(tied_[first]));
  has_new_ties_ = true;
}

bool AxisTies::tie_all() {
  for (int symbol = 0; symbol < std::ssize(axes_); ++symbol) tie(axes_[symbol].namesake, symbol);
  return has_new_ties_;
}

/// Axes belong together if the two sides no longer agree when one axis is doubled, and do again
/// when the others are too.
void AxisTies::tie_for_agreement(const Dim& left, const Dim& right, int64_t base, Symbols alike) {
  const auto holds = [&](const Symbols& doubled) {
    return size_at(left, base, doubled) == size_at(right, base, doubled);
  };
  Symbols unmatched;
  while (true) {
    const auto needy = std::ranges::find_if_not(alike, [&](int symbol) { return holds({symbol}); });
    if (needy == alike.end()) break;
    const int first = *needy;
    alike.erase(needy);
    const auto partner =
        std::ranges::find_if(alike, [&](int other) { return holds({first, other}); });
    if (partner == alike.end()) {
      unmatched.push_back(first);
    } else {
      tie(first, *partner);
      alike.erase(partner);
    }
  }
  if (unmatched.size() < 3 || !holds(unmatched)) return;
  for (const int symbol : unmatched) tie(unmatched.front(), symbol);
}

/// Formulas such as `min(a, 512)` and `b` are rarely provably equal, so this tries numbers.
void AxisTies::tie_for_equality(const Dim& left, const Dim& right) {
  // Small enough for a table of positions, and multiples of the usual strides and patch sizes.
  for (const int64_t base : {6, 32, 224}) {
    const Dim a = tied(left);
    const Dim b = tied(right);
    if (a == b) return;
    std::map<int, Symbols> by_hint;
    for (const int symbol : symbols_in_both(a, b))
      by_hint[axes_[symbol].namesake].push_back(symbol);
    const bool agree = size_at(a, base) == size_at(b, base);
    // Sides that differ in their names, as `batch * total` and `batch * (past + new)`, need not
    // agree at equal sizes. Their factors still correspond.
    const bool differ_in_names = symbols_in(trusting_names(a)) != symbols_in(trusting_names(b));
    const auto scales = [&](const Dim& side, int symbol) {
      return size_at(side, base, {symbol}) == 2 * size_at(side, base);
    };
    for (const auto& [namesake, alike] : by_hint) {
      if (agree && alike.size() > 1) tie_for_agreement(a, b, base, alike);
      if (agree || !differ_in_names || alike.size() != 2) continue;
      if ((scales(a, alike[0]) && scales(b, alike[1])) ||
          (scales(a, alike[1]) && scales(b, alike[0]))) {
        tie(alike[0], alike[1]);
      }
    }
  }
}

/// The layers of a decoder each meet one mask with the length of their own KV cache, and never meet
/// each other's.
void AxisTies::tie_like_earlier(const Requirement& requirement) {
  const std::set<int> symbols = symbols_in_both(tied(requirement.left), tied(requirement.right));
  if (symbols.size() < 2) return;
  const std::string form =
      text("{} {}", trusting_names(requirement.left), trusting_names(requirement.right));
  std::set<int> earlier;
  for (const int symbol : broadcasts_.emplace(form, symbols).first->second) {
    earlier.insert(tied_[symbol].as_symbol().value());
  }
  if (std::ranges::none_of(symbols, [&](int symbol) { return earlier.contains(symbol); })) return;
  for (const int symbol : symbols) {
    const auto is_namesake = [&](int other) { return are_namesakes(symbol, other); };
    if (std::ranges::count_if(earlier, is_namesake) != 1) continue;
    tie(*std::ranges::find_if(earlier, is_namesake), symbol);
  }
}

/// Exported masks are read through indices that count along another input's axes.
void AxisTies::tie_for_lookup(const Node& node) {
  const Value& data = *node.inputs[0];
  const Value& indices = *node.inputs[1];
  if (is_shape_only_[data.id] || !is_shape_only_[indices.id]) return;
  tie_for_equality(product(data.shape), product(node.output()->shape));
}

void AxisTies::observe(const Graph& graph) {
  if (!has_namesakes_) return;
  cover(graph);
  for (size_t id = is_shape_only_.size(); id < graph.values().size(); ++id) {
    const Value& value = graph.values()[id];
    const auto is_shape_only = [&](const Value* input) {
      return input == nullptr || is_shape_only_[input->id];
    };
    is_shape_only_.push_back(value.constant || value.sizes ||
                             (value.producer != nullptr && !value.producer->op->is_random() &&
                              std::ranges::all_of(value.producer->inputs, is_shape_only)));
  }
  const auto unseen = static_cast<std::ptrdiff_t>(graph.nodes().size() - nodes_seen_);
  nodes_seen_ = graph.nodes().size();
  for (auto node = std::prev(graph.nodes().end(), unseen); node != graph.nodes().end(); ++node) {
    if (node->op_type.starts_with("Gather")) tie_for_lookup(*node);
    for (const Requirement& requirement : node->requirements) {
      if (requirement.kind == Requirement::Kind::at_least) continue;
      tie_for_equality(requirement.left, requirement.right);
      if (requirement.kind == Requirement::Kind::broadcastable) tie_like_earlier(requirement);
    }
  }
}

std::string declared_name(const Dim& size) {
  std::string name = to_string(size);
  for (size_t mark = name.find(variant_mark); mark != std::string::npos;
       mark = name.find(variant_mark, mark)) {
    const size_t end = std::min(name.find_first_not_of("0123456789", mark + 1), name.size());
    if (end == mark + 1) {
      ++mark;
    } else {
      name.erase(mark, end - mark);
    }
  }
  return name;
}

}  // namespace ingot::onnx
