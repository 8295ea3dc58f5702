#include "core/dim.h"

#include <algorithm>
#include <compare>
#include <limits>

#include "core/dim_symbols.h"
#include "core/text.h"

namespace ingot {
namespace {

thread_local SymbolSet* watched_symbols = nullptr;

void note_read_symbol(int number) {
  SymbolSet* read = watched_symbols;
  if (read != nullptr && std::ranges::count(*read, number) == 0) read->push_back(number);
}

// The numbers are stored in engine files.
enum class AtomKind { symbol = 0, floor_div = 1, min = 2, max = 3, broadcast = 4 };

// Formulas share their parts but are walked as trees, whose size can double with each operator.
constexpr int64_t most_atoms_in_formula = 10000;
constexpr int deepest_formula = 200;

struct Atom {
  AtomKind kind = AtomKind::symbol;
  int symbol = 0;
  std::string name;
  Dim left;
  Dim right;
  /// Both count this atom and those inside it.
  int64_t weight = 1;
  int depth = 1;
};

using Factors = std::vector<std::shared_ptr<const Atom>>;

struct Bounds {
  long double low;
  long double high;
};

constexpr long double unbounded = std::numeric_limits<long double>::infinity();

[[noreturn]] void refuse_long_formula() {
  fail("the formula of a dynamic size grows too long. Fix the size with the shapes option");
}

int64_t floor_quotient(int64_t a, int64_t b) {
  // A divisor of 0 arises only with empty tensors, where the quotient counts nothing.
  if (b == 0) return 0;
  if (b == -1) return checked_multiply(a, -1);
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

}  // namespace

struct Dim::Term {
  int64_t coefficient;
  Factors factors;  // Sorted. Empty only while a constant is being handled as a term.
};

/// Everything that looks inside a `Dim`.
class DimAlgebra {
 public:
  using Term = Dim::Term;
  using Terms = std::vector<Term>;

  static std::strong_ordering compare(const Atom& a, const Atom& b) {
    if (&a == &b) return std::strong_ordering::equal;
    if (a.kind != b.kind) return a.kind <=> b.kind;
    if (a.kind == AtomKind::symbol) return a.symbol <=> b.symbol;
    const auto by_left = compare(a.left, b.left);
    return std::is_neq(by_left) ? by_left : compare(a.right, b.right);
  }

  /// Higher degrees come first. Multiplying both sides keeps the order, as division needs.
  static std::strong_ordering compare(const Factors& a, const Factors& b) {
    if (a.size() != b.size()) return b.size() <=> a.size();
    for (size_t i = 0; i < a.size(); ++i) {
      if (const auto order = compare(*a[i], *b[i]); std::is_neq(order)) return order;
    }
    return std::strong_ordering::equal;
  }

  static std::strong_ordering compare(const Dim& a, const Dim& b) {
    if (a.constant_ != b.constant_ || a.terms_ == b.terms_) return a.constant_ <=> b.constant_;
    const std::span<const Term> left = variable_terms(a);
    const std::span<const Term> right = variable_terms(b);
    if (left.size() != right.size()) return left.size() <=> right.size();
    for (size_t i = 0; i < left.size(); ++i) {
      const auto order = compare(left[i].factors, right[i].factors);
      if (std::is_neq(order)) return order;
      if (left[i].coefficient != right[i].coefficient) {
        return left[i].coefficient <=> right[i].coefficient;
      }
    }
    return std::strong_ordering::equal;
  }

  static bool precedes(const Factors::value_type& a, const Factors::value_type& b) {
    return std::is_lt(compare(*a, *b));
  }

  static std::span<const Term> variable_terms(const Dim& dim) {
    return dim.terms_ ? std::span<const Term>(*dim.terms_) : std::span<const Term>();
  }

  static Terms all_terms(const Dim& dim) {
    Terms terms = dim.terms_ ? *dim.terms_ : Terms();
    if (dim.constant_ != 0) terms.push_back({dim.constant_, {}});
    return terms;
  }

  static bool term_precedes(const Term& a, const Term& b) {
    return std::is_lt(compare(a.factors, b.factors));
  }

  static Dim sum(Terms terms) {
    // Sums and multiples of long formulas mostly come in order.
    if (!std::ranges::is_sorted(terms, term_precedes)) std::ranges::sort(terms, term_precedes);
    Dim result;
    Terms merged;
    merged.reserve(terms.size());
    for (Term& term : terms) {
      if (term.factors.empty()) {
        result.constant_ = checked_add(result.constant_, term.coefficient);
      } else if (!merged.empty() && std::is_eq(compare(merged.back().factors, term.factors))) {
        merged.back().coefficient = checked_add(merged.back().coefficient, term.coefficient);
      } else {
        merged.push_back(std::move(term));
      }
    }
    std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
    if (!merged.empty()) result.terms_ = std::make_shared<const Terms>(std::move(merged));
    return result;
  }

  static Dim from_atom(Atom atom) {
    return sum({{1, {std::make_shared<const Atom>(std::move(atom))}}});
  }

  static Dim combine(AtomKind kind, const Dim& a, const Dim& b) {
    const bool swaps = kind != AtomKind::floor_div && std::is_gt(compare(a, b));
    Atom atom{kind, 0, {}, swaps ? b : a, swaps ? a : b};
    for (const Dim* operand : {&a, &b}) {
      for (const Term& term : variable_terms(*operand)) {
        for (const auto& inner : term.factors) {
          atom.weight += inner->weight;
          atom.depth = std::max(atom.depth, inner->depth + 1);
        }
      }
    }
    if (atom.weight > most_atoms_in_formula || atom.depth > deepest_formula) refuse_long_formula();
    return from_atom(std::move(atom));
  }

  /// The atom, if `dim` is one atom plus a constant.
  static const Atom* lone_atom(const Dim& dim) {
    const std::span<const Term> terms = variable_terms(dim);
    if (terms.size() != 1 || terms[0].coefficient != 1) return nullptr;
    return terms[0].factors.size() == 1 ? terms[0].factors[0].get() : nullptr;
  }

  /// Whether `whole` is an atom of the given kind with `part` as an operand.
  static bool has_operand(const Dim& whole, AtomKind kind, const Dim& part) {
    const Atom* atom = whole.constant_ == 0 ? lone_atom(whole) : nullptr;
    return atom != nullptr && atom->kind == kind && (atom->left == part || atom->right == part);
  }

  /// Whether `excess` is never positive, and is 0 unless a minimum in it takes effect. So it is for
  /// the length of a slice, less the length that the slice asks for.
  static bool is_shortfall(const Dim& excess) {
    if (excess == 0) return true;
    const auto is_clamp = [](const Term& term) {
      const AtomKind kind = term.factors[0]->kind;
      return term.factors.size() == 1 && (kind == AtomKind::min || kind == AtomKind::max);
    };
    const auto is_added = [&](const Term& term) { return is_clamp(term) && term.coefficient == 1; };
    const std::span<const Term> terms = variable_terms(excess);
    if (std::ranges::count_if(terms, is_added) != 1) return false;
    const Term& clamp = *std::ranges::find_if(terms, is_added);
    const Atom& atom = *clamp.factors[0];
    const Dim rest = excess - sum({clamp});
    const auto holds_with = [&](const Dim& taken, const Dim& other) {
      return (atom.kind == AtomKind::min || bounds(rest + other).high <= 0) &&
             is_shortfall(rest + taken);
    };
    return holds_with(atom.left, atom.right) || holds_with(atom.right, atom.left);
  }

  static Dim floor_by_constant(const Dim& a, int64_t divisor) {
    if (const Atom* inner = lone_atom(a); inner != nullptr && inner->kind == AtomKind::floor_div &&
                                          inner->right.is_static() && inner->right.value() > 0) {
      return floor_div(inner->left + inner->right * a.constant_, inner->right * divisor);
    }
    const int64_t whole_constant = floor_quotient(a.constant_, divisor);
    Terms whole{{whole_constant, {}}};
    Terms rest{{a.constant_ - whole_constant * divisor, {}}};
    for (const Term& term : variable_terms(a)) {
      if (term.coefficient % divisor == 0) {
        whole.push_back({term.coefficient / divisor, term.factors});
      } else {
        rest.push_back(term);
      }
    }
    const Dim remainder = sum(rest);
    if (remainder.is_static()) return sum(whole);
    return sum(whole) + combine(AtomKind::floor_div, remainder, divisor);
  }

  /// Polynomial long division.
  static std::optional<Dim> divide(Dim rest, const Dim& divisor) {
    if (divisor == 0) return std::nullopt;
    const Term lead = all_terms(divisor).front();
    Dim quotient;
    while (rest != 0) {
      const Term top = all_terms(rest).front();
      const int64_t coefficient = floor_quotient(top.coefficient, lead.coefficient);
      if (checked_multiply(coefficient, lead.coefficient) != top.coefficient ||
          !std::ranges::includes(top.factors, lead.factors, precedes)) {
        return std::nullopt;
      }
      Term part{coefficient, {}};
      std::ranges::set_difference(top.factors, lead.factors, std::back_inserter(part.factors),
                                  precedes);
      quotient = quotient + sum({part});
      rest = rest - sum({part}) * divisor;
    }
    return quotient;
  }

  static Bounds bounds(const Atom& atom) {
    if (atom.kind == AtomKind::symbol) return {0, unbounded};
    const Bounds a = bounds(atom.left);
    const Bounds b = bounds(atom.right);
    switch (atom.kind) {
      case AtomKind::min: return {std::min(a.low, b.low), std::min(a.high, b.high)};
      case AtomKind::max: return {std::max(a.low, b.low), std::max(a.high, b.high)};
      case AtomKind::broadcast: return {0, std::max(a.high, b.high)};
      default: return {a.low >= 0 && b.low >= 0 ? 0 : -unbounded, unbounded};
    }
  }

  static Bounds bounds(const Dim& dim) {
    const auto constant = static_cast<long double>(dim.constant_);
    Bounds total{constant, constant};
    for (const Term& term : variable_terms(dim)) {
      Bounds size = bounds(*term.factors[0]);
      for (size_t i = 1; i < term.factors.size(); ++i) {
        const bool is_positive = size.low >= 0 && bounds(*term.factors[i]).low >= 0;
        size = {is_positive ? 0 : -unbounded, unbounded};
      }
      const auto coefficient = static_cast<long double>(term.coefficient);
      total.low += coefficient * (coefficient > 0 ? size.low : size.high);
      total.high += coefficient * (coefficient > 0 ? size.high : size.low);
    }
    return total;
  }

  static bool is_at_most(const Dim& a, const Dim& b) {
    if (bounds(a).high <= bounds(b).low) return true;
    if (has_operand(a, AtomKind::min, b) || has_operand(b, AtomKind::max, a)) return true;
    return !a.is_static() && !b.is_static() && (b - a).is_never_negative();
  }

  static int64_t evaluate(const Atom& atom, const SymbolValues& symbols) {
    if (atom.kind == AtomKind::symbol) {
      note_read_symbol(atom.symbol);
      return symbols.at(atom.symbol);
    }
    const int64_t a = atom.left.evaluate(symbols);
    const int64_t b = atom.right.evaluate(symbols);
    switch (atom.kind) {
      case AtomKind::min: return std::min(a, b);
      case AtomKind::max: return std::max(a, b);
      case AtomKind::broadcast: return a == 1 ? b : a;
      default: return floor_quotient(a, b);
    }
  }

  static void collect_symbols(const Dim& dim, std::set<int>& symbols) {
    for (const Term& term : variable_terms(dim)) {
      for (const auto& atom : term.factors) {
        if (atom->kind == AtomKind::symbol) symbols.insert(atom->symbol);
        collect_symbols(atom->left, symbols);
        collect_symbols(atom->right, symbols);
      }
    }
  }

  static Dim simplified(const Atom& atom, const Shape& symbols) {
    if (atom.kind == AtomKind::symbol) return symbols.at(atom.symbol);
    const Dim a = simplified(atom.left, symbols);
    const Dim b = simplified(atom.right, symbols);
    switch (atom.kind) {
      case AtomKind::min: return min_of(a, b);
      case AtomKind::max: return max_of(a, b);
      case AtomKind::broadcast: return broadcast_of(a, b);
      default: return floor_div(a, b);
    }
  }

  static Dim simplified(const Dim& dim, const Shape& symbols) {
    Terms terms{{dim.constant_, {}}};
    for (const Term& term : variable_terms(dim)) {
      Dim part = term.coefficient;
      for (const auto& atom : term.factors) part = part * simplified(*atom, symbols);
      std::ranges::move(all_terms(part), std::back_inserter(terms));
    }
    return sum(std::move(terms));
  }

  static std::string describe(const Atom& atom) {
    constexpr const char* names[] = {"", "floordiv", "min", "max", "broadcast"};
    if (atom.kind == AtomKind::symbol) return atom.name;
    return text("{}({}, {})", names[static_cast<int>(atom.kind)], atom.left, atom.right);
  }

  static Dim decode(std::span<const int64_t>& code, const Shape& symbols, int depth) {
    const auto next = [&] {
      if (code.empty() || depth > deepest_formula) fail("a stored size formula is malformed");
      const int64_t word = code.front();
      code = code.subspan(1);
      return word;
    };
    const auto next_factor = [&]() -> Dim {
      const int64_t kind = next();
      if (kind == static_cast<int64_t>(AtomKind::symbol)) {
        const int64_t number = next();
        if (number < 0 || number >= std::ssize(symbols)) fail("a stored size is not an input's");
        return symbols[number];
      }
      if (kind < 0 || kind > static_cast<int64_t>(AtomKind::broadcast)) {
        fail("a stored size formula is malformed");
      }
      const Dim left = decode(code, symbols, depth + 1);
      const Dim right = decode(code, symbols, depth + 1);
      const Dim atom = combine(static_cast<AtomKind>(kind), left, right);
      return left.is_static() && right.is_static() ? atom.evaluate({}) : atom;
    };
    Dim result;
    for (int64_t terms = next(); terms > 0; --terms) {
      Dim term = next();
      for (int64_t factors = next(); factors > 0; --factors) term = term * next_factor();
      result = result + term;
    }
    return result;
  }
};

SymbolWatch::SymbolWatch(SymbolSet& read) : outer_(watched_symbols) { watched_symbols = &read; }
SymbolWatch::~SymbolWatch() { watched_symbols = outer_; }

Dim Dim::symbol(int number, std::string name) {
  return DimAlgebra::from_atom({AtomKind::symbol, number, std::move(name), 0, 0});
}

std::optional<int> Dim::as_symbol() const {
  const Atom* atom = constant_ == 0 ? DimAlgebra::lone_atom(*this) : nullptr;
  if (atom == nullptr || atom->kind != AtomKind::symbol) return std::nullopt;
  return atom->symbol;
}

int Dim::symbols_needed() const {
  int needed = 0;
  for (const Term& term : DimAlgebra::variable_terms(*this)) {
    for (const auto& atom : term.factors) {
      if (atom->kind == AtomKind::symbol) needed = std::max(needed, atom->symbol + 1);
      needed = std::max({needed, atom->left.symbols_needed(), atom->right.symbols_needed()});
    }
  }
  return needed;
}

bool Dim::is_multiple_of(int64_t factor) const {
  return constant_ % factor == 0 &&
         std::ranges::all_of(DimAlgebra::variable_terms(*this),
                             [&](const Term& term) { return term.coefficient % factor == 0; });
}

bool Dim::is_never_negative() const { return DimAlgebra::bounds(*this).low >= 0; }

int64_t Dim::evaluate(const SymbolValues& symbols) const {
  int64_t total = constant_;
  for (const Term& term : DimAlgebra::variable_terms(*this)) {
    int64_t size = term.coefficient;
    for (const auto& atom : term.factors) {
      size = checked_multiply(size, DimAlgebra::evaluate(*atom, symbols));
    }
    total = checked_add(total, size);
  }
  return total;
}

void Dim::encode(Ints& code) const {
  const std::vector<Term> terms = DimAlgebra::all_terms(*this);
  code.push_back(std::ssize(terms));
  for (const Term& term : terms) {
    code.insert(code.end(), {term.coefficient, std::ssize(term.factors)});
    for (const auto& atom : term.factors) {
      code.push_back(static_cast<int64_t>(atom->kind));
      if (atom->kind == AtomKind::symbol) {
        code.push_back(atom->symbol);
      } else {
        atom->left.encode(code);
        atom->right.encode(code);
      }
    }
  }
}

Dim Dim::decode(std::span<const int64_t>& code, const Shape& symbols) {
  return DimAlgebra::decode(code, symbols, 0);
}

Dim operator+(const Dim& a, const Dim& b) {
  if (a.is_static() || b.is_static()) {
    Dim result = a.is_static() ? b : a;
    result.constant_ = checked_add(a.constant_, b.constant_);
    return result;
  }
  DimAlgebra::Terms terms;
  std::ranges::merge(DimAlgebra::variable_terms(a), DimAlgebra::variable_terms(b),
                     std::back_inserter(terms), DimAlgebra::term_precedes);
  return DimAlgebra::sum(std::move(terms)) + checked_add(a.constant_, b.constant_);
}

Dim operator*(const Dim& a, const Dim& b) {
  if (a.is_static() && b.is_static()) return checked_multiply(a.constant_, b.constant_);
  if (a == 1 || b == 1) return a == 1 ? b : a;
  DimAlgebra::Terms terms;
  int64_t atoms = 0;
  const DimAlgebra::Terms right_terms = DimAlgebra::all_terms(b);
  for (const auto& left : DimAlgebra::all_terms(a)) {
    for (const auto& right : right_terms) {
      Factors factors;
      std::ranges::merge(left.factors, right.factors, std::back_inserter(factors),
                         DimAlgebra::precedes);
      atoms += std::ssize(factors);
      if (atoms > most_atoms_in_formula) refuse_long_formula();
      terms.push_back({checked_multiply(left.coefficient, right.coefficient), std::move(factors)});
    }
  }
  return DimAlgebra::sum(std::move(terms));
}

bool operator==(const Dim& a, const Dim& b) { return std::is_eq(DimAlgebra::compare(a, b)); }

std::string to_string(const Dim& dim) {
  std::string result;
  for (const auto& term : DimAlgebra::all_terms(dim)) {
    std::vector<std::string> parts;
    if (term.coefficient != 1 || term.factors.empty()) {
      parts.push_back(std::to_string(term.coefficient));
    }
    for (const auto& atom : term.factors) parts.push_back(DimAlgebra::describe(*atom));
    if (!result.empty() && term.coefficient > 0) result += "+";
    result += join(parts, "*");
  }
  return result.empty() ? "0" : result;
}

Dim floor_div(const Dim& a, const Dim& b) {
  if (a.is_static() && b.is_static()) return floor_quotient(a.value(), b.value());
  if (b.is_static() && b.value() > 0) return DimAlgebra::floor_by_constant(a, b.value());
  if (const auto quotient = exact_div(a, b)) return *quotient;
  return DimAlgebra::combine(AtomKind::floor_div, a, b);
}

std::optional<Dim> exact_div(const Dim& a, const Dim& b) { return DimAlgebra::divide(a, b); }

Dim min_of(const Dim& a, const Dim& b) {
  if (DimAlgebra::is_at_most(a, b)) return a;
  if (DimAlgebra::is_at_most(b, a)) return b;
  return DimAlgebra::combine(AtomKind::min, a, b);
}

Dim max_of(const Dim& a, const Dim& b) {
  if (DimAlgebra::is_at_most(a, b)) return b;
  if (DimAlgebra::is_at_most(b, a)) return a;
  return DimAlgebra::combine(AtomKind::max, a, b);
}

Dim broadcast_of(const Dim& a, const Dim& b) {
  if (a == b || b == 1) return a;
  if (a == 1 || b.is_static()) return b;
  if (a.is_static()) return a;
  for (const auto& [whole, part] : {std::pair(a, b), std::pair(b, a)}) {
    if (DimAlgebra::has_operand(whole, AtomKind::broadcast, part)) return whole;
    // No tensor's size is negative, so a Range of that length has max(size, 0) = size elements.
    if (DimAlgebra::has_operand(whole, AtomKind::max, part) &&
        DimAlgebra::has_operand(whole, AtomKind::max, 0)) {
      return part;
    }
    // A table sliced to length n has min(n, limit) rows. Where that broadcasts with n, n results,
    // unless the slice is empty.
    if (DimAlgebra::is_shortfall(whole - part)) return part;
  }
  return DimAlgebra::combine(AtomKind::broadcast, a, b);
}

std::string to_string(const Shape& shape) {
  std::vector<std::string> parts;
  for (const Dim& size : shape) parts.push_back(to_string(size));
  return "[" + join(parts, ", ") + "]";
}

Shape to_shape(const Ints& sizes) { return {sizes.begin(), sizes.end()}; }

Dim product(const Shape& shape) {
  Dim result = 1;
  for (const Dim& size : shape) result = result * size;
  return result;
}

Shape axes_of(const Shape& shape, size_t begin, size_t end) {
  const auto axes = std::span(shape).subspan(begin, end - begin);
  return {axes.begin(), axes.end()};
}

bool is_static(const Shape& shape) { return std::ranges::all_of(shape, &Dim::is_static); }

int symbols_needed(const Shape& shape) {
  int needed = 0;
  for (const Dim& size : shape) needed = std::max(needed, size.symbols_needed());
  return needed;
}

Shape substituted(Shape sizes, const Shape& symbols) {
  for (Dim& size : sizes) {
    Ints code;
    size.encode(code);
    std::span<const int64_t> rest = code;
    size = Dim::decode(rest, symbols);
  }
  return sizes;
}

std::set<int> symbols_in(const Dim& size) {
  std::set<int> symbols;
  DimAlgebra::collect_symbols(size, symbols);
  return symbols;
}

Dim simplified_with(const Dim& size, const Shape& symbols) {
  return DimAlgebra::simplified(size, symbols);
}

Ints evaluate(const Shape& shape, const SymbolValues& symbols) {
  Ints sizes;
  sizes.reserve(shape.size());
  for (const Dim& size : shape) sizes.push_back(size.evaluate(symbols));
  return sizes;
}

}  // namespace ingot
