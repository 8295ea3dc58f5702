// One entry of the timing cache.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ingot {

/// The outcome of timing one step's tactics, as the cache keeps it.
struct Timing {
  /// All that it depends on: Ingot's build, the hardware, the step, and the tactics that competed,
  /// with "|" between them.
  std::string key;
  std::string tactic;
  std::string fallback;
  /// The tactics whose results were off.
  std::vector<std::string> dropped;

  /// The tactic, the fallback, the dropped tactics and the key, with tabs between them.
  std::string to_line() const;
  static std::optional<Timing> from_line(std::string_view line);
};

}  // namespace ingot
