// A step that does the work of the few before it in one kernel. It and they stay in the schedule
// side by side, and are tuned each for itself. At given sizes either it runs, or they do.
#pragma once

#include "plan/backend.h"
#include "plan/schedule/unfused_form.h"

namespace ingot {

/// The tactic with which a fused step leaves the work to its links. It has no kernel.
constexpr std::string_view apart_tactic = "apart";

/// Each link but the first takes all of the result of the one before as its input 0. The step has
/// the links' other inputs. Its outputs are the last link's, and then those that other steps read.
struct FusedDesc {
  const std::vector<Step>& links() const { return separate.parts; }

  /// The links are copies of the steps right before this one.
  UnfusedForm separate;
  /// What the constant buffers among its inputs hold. They last until its kernels are made.
  std::map<int, const Value*> constants;

  std::string name() const;
  std::string parameters(const Step& step) const;
  double operations(const Step& step, const SymbolValues& symbols) const;
};

/// 0 for a step of any other kind.
size_t count_links(const Step& step);

/// Whether the fused step must store the link's result.
bool stores_result_of(const Step& fused, const Step& link);

/// The binding that a link would have. A result that is not stored has no address.
Binding link_binding(const Step& fused, size_t link, const Binding& binding);

}  // namespace ingot
