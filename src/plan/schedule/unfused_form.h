// What a fused step was made of.
#pragma once

#include <map>

#include "plan/schedule/step.h"

namespace ingot {

struct UnfusedForm {
  /// In the order in which they run. A buffer of theirs that the fused step neither reads nor
  /// writes only passes between them.
  std::vector<Step> parts;
  /// The size of each such buffer.
  std::map<int, Dim> temporary_bytes;
  /// Whether it may well be faster, so that -O1 times it too.
  bool is_close_rival = false;
};

/// Makes `parts` the unfused form of `fused`, whose operands must be complete.
void set_unfused_form(Step& fused, std::vector<Step> parts, const Schedule& schedule,
                      bool is_close_rival);

}  // namespace ingot
