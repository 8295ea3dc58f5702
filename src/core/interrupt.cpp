#include "ingot/interrupt.h"

#include <utility>

namespace ingot {
namespace {

/// Each check may wait for a lock such as Python's, so a shorter run makes none.
constexpr auto time_between_checks = std::chrono::milliseconds(100);

thread_local InterruptScope* innermost_interrupt_scope = nullptr;

}  // namespace

InterruptScope::InterruptScope(std::function<void()> check)
    : check_(std::move(check)),
      next_check_(std::chrono::steady_clock::now() + time_between_checks),
      outer_(std::exchange(innermost_interrupt_scope, this)) {}

InterruptScope::~InterruptScope() { innermost_interrupt_scope = outer_; }

void InterruptScope::poll() {
  InterruptScope* scope = innermost_interrupt_scope;
  if (scope == nullptr || !scope->check_) return;
  const auto now = std::chrono::steady_clock::now();
  if (now < scope->next_check_) return;
  scope->next_check_ = now + time_between_checks;
  scope->check_();
}

}  // namespace ingot
