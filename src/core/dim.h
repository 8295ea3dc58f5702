// Symbolic sizes.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/numbers.h"

namespace ingot {

/// The value of each symbol, by its number.
using SymbolValues = Ints;

/// An integer polynomial over symbols, which are never negative, and over floor divisions, minima,
/// maxima and broadcasts of such polynomials. It is kept in a normal form, so `==` means "equal
/// for all symbol values", and `!=` means only "not known to be equal".
class Dim {
 public:
  Dim(int64_t value = 0) : constant_(value) {}  // NOLINT(google-explicit-constructor)
  static Dim symbol(int number, std::string name);

  bool is_static() const { return terms_ == nullptr; }
  /// For a static size only.
  int64_t value() const { return constant_; }
  /// The symbol's number, if this is nothing but a symbol.
  std::optional<int> as_symbol() const;
  /// One more than the highest symbol number used.
  int symbols_needed() const;

  bool is_multiple_of(int64_t factor) const;
  bool is_never_negative() const;
  int64_t evaluate(const SymbolValues& symbols) const;

  /// Prefix code for storing the expression. `decode` consumes one from the front of `code`.
  void encode(Ints& code) const;
  static Dim decode(std::span<const int64_t>& code, const std::vector<Dim>& symbols);

  friend Dim operator+(const Dim& a, const Dim& b);
  friend Dim operator*(const Dim& a, const Dim& b);
  friend Dim operator-(const Dim& a, const Dim& b) { return a + b * -1; }
  friend bool operator==(const Dim& a, const Dim& b);
  friend std::string to_string(const Dim& dim);

 private:
  friend class DimAlgebra;
  struct Term;

  int64_t constant_;
  std::shared_ptr<const std::vector<Term>> terms_;
};

/// The numbers of some symbols, each once.
using SymbolSet = std::vector<int>;

/// While it lives, each symbol that `Dim::evaluate` reads on this thread is added to a set.
class SymbolWatch {
 public:
  explicit SymbolWatch(SymbolSet& read);
  SymbolWatch(const SymbolWatch&) = delete;
  ~SymbolWatch();

 private:
  SymbolSet* outer_;
};

Dim floor_div(const Dim& a, const Dim& b);
/// The quotient, if `b` divides `a` for all symbol values.
std::optional<Dim> exact_div(const Dim& a, const Dim& b);
Dim min_of(const Dim& a, const Dim& b);
Dim max_of(const Dim& a, const Dim& b);
/// `b` where `a` is 1, else `a`. The caller checks that the two can broadcast.
Dim broadcast_of(const Dim& a, const Dim& b);

using Shape = std::vector<Dim>;

std::string to_string(const Shape& shape);
Shape to_shape(const Ints& sizes);
Dim product(const Shape& shape);
/// Axes `begin` up to, but not including, `end`.
Shape axes_of(const Shape& shape, size_t begin, size_t end);
bool is_static(const Shape& shape);
/// One more than the highest symbol number that any of the sizes uses.
int symbols_needed(const Shape& shape);
Ints evaluate(const Shape& shape, const SymbolValues& symbols = {});
/// With each symbol replaced by the entry of `symbols` that has its number.
Shape substituted(Shape sizes, const Shape& symbols);

}  // namespace ingot
