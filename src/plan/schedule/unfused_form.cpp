#include "plan/schedule/unfused_form.h"

#include <algorithm>

namespace ingot {

void set_unfused_form(Step& fused, std::vector<Step> parts, const Schedule& schedule,
                      bool is_close_rival) {
  UnfusedForm form{.parts = std::move(parts), .is_close_rival = is_close_rival};
  for (Step& part : form.parts) {
    part.unfused = nullptr;
    for (const Operand& output : part.outputs) {
      if (std::ranges::count(fused.outputs, output.buffer, &Operand::buffer) > 0) continue;
      const Buffer& buffer = schedule.buffers[output.buffer];
      form.temporary_bytes[output.buffer] =
          buffer.elements * static_cast<int64_t>(element_bytes(buffer.type));
    }
  }
  fused.unfused = std::make_shared<const UnfusedForm>(std::move(form));
}

}  // namespace ingot
