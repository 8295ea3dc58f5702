#include "cuda/gemm/alignment.h"

#include <algorithm>

namespace ingot::cuda {

bool always_divides(const Dim& size, int64_t factor) { return size.is_multiple_of(factor); }

Divides divides_at(const SymbolValues& symbols) {
  return [=](const Dim& size, int64_t factor) { return size.evaluate(symbols) % factor == 0; };
}

Divides may_divide(const Step& step) {
  return [count = step.any_sizes().size()](const Dim& size, int64_t factor) {
    const size_t needed = std::max<size_t>(count, size.symbols_needed());
    return size.evaluate(SymbolValues(needed, 256)) % factor == 0;
  };
}

int64_t aligned_run(const Strided& layout, size_t axis, int64_t most, const Divides& divides) {
  int64_t run = layout.strides[axis] == 1 || layout.shape[axis] == 1 ? most : 1;
  while (run > 1 && !divides(layout.offset, run)) run /= 2;
  for (size_t other = 0; other < layout.shape.size(); ++other) {
    if (other == axis || layout.shape[other] == 1) continue;
    while (run > 1 && !divides(layout.strides[other], run)) run /= 2;
  }
  return run;
}

}  // namespace ingot::cuda
