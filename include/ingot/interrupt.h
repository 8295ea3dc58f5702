// Stopping a run from the thread that waits for it, as on Ctrl-C.
#pragma once

#include <chrono>
#include <functional>

#include "ingot/export.h"

namespace ingot {

/// While it lives, runs on this thread call a function about ten times a second. Throwing from the
/// function stops the run, at the points where `Context::cancel` would, and the exception reaches
/// the run's caller. The function must not use the context that is running.
class INGOT_API InterruptScope {
 public:
  explicit InterruptScope(std::function<void()> check);
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;
  ~InterruptScope();

  /// Calls the function of this thread's innermost scope, if there is one and its time has come.
  static void poll();

 private:
  std::function<void()> check_;
  std::chrono::steady_clock::time_point next_check_;
  InterruptScope* outer_;
};

}  // namespace ingot
