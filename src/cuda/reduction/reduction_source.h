// Generates what the reduction kernels know of a step: its `Statistic`, and `Operands`, which
// loads, computes and stores one vector at a time.
//
// A vector is named by two flat indices: `kept` among the `count()` kept elements, and `position`
// among the `length()` reduced ones. The inputs come in three structs: `Fixed`, which are the same
// at all positions, `Terms`, which the prologue reads, and `Others`.
#pragma once

#include "cuda/codegen/sizes.h"
#include "plan/steps/reduction.h"

namespace ingot::cuda {

class ReductionSource {
 public:
  explicit ReductionSource(const Step& step);

  /// What a thread loads for each position.
  int64_t term_bytes() const { return bytes_of(Role::term); }
  int64_t other_bytes() const { return bytes_of(Role::other); }

  std::string code();
  /// The content of the `Operands` that `code` has written.
  Ints words(const Binding& binding) const;

  const ReductionLayout layout;
  /// The elements in a vector.
  const int64_t width;

 private:
  enum class Role { fixed, term, other };

  Role role_of(size_t input) const;
  int64_t bytes_of(Role role) const;
  std::string address(size_t operand);
  bool moves_as_vector(size_t operand) const;
  std::string loader(Role role, const char* name, const char* signature);
  std::string statements(const Program& program, DataType type, bool rounds) const;
  std::string stores(bool of_totals);

  const Step& step_;
  SizeArguments sizes_{"sizes"};
};

}  // namespace ingot::cuda
