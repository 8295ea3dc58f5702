// Runs a case on a back end, with tactics chosen by hand.
#pragma once

#include "backend/case.h"
#include "plan/backend.h"

namespace ingot::test {

/// A case's graph, lowered for one back end.
struct LoweredCase {
  LoweredCase(const Case& source, const Backend& backend);

  /// By step. Steps on the host have none.
  std::vector<std::vector<Tactic>> tactics;
  Graph graph;
  Schedule schedule;

  /// For each step, the best tactic that needs no library.
  std::vector<std::string> first_tactics() const;
};

/// One run of a case, and what the reference kernels make of it.
struct Example {
  SymbolValues sizes;
  std::map<std::string, Tensor> inputs;
  Tensor expected;
};

/// They are computed once, and shared by all back ends.
const std::vector<Example>& examples_of(const Case& source);

/// Runs each example in turn on one context, with guard bytes on. A result is absent where a
/// kernel declined the sizes, and `declined` then says why. Throws if a guard was overwritten.
std::vector<Tensor> run_case(const Case& source, Backend& backend,
                             const std::vector<std::string>& tactics, std::string& declined);
/// For a tool that checks each access: every buffer is an allocation of just its size.
std::vector<Tensor> run_case_apart(const Case& source, Backend& backend,
                                   const std::vector<std::string>& tactics);

/// Empty, or the first element that is further off than rounding to `precision` explains.
std::string difference(const Tensor& actual, const Tensor& expected, DataType precision);

}  // namespace ingot::test
