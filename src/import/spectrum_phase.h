// PyTorch exports atan2(y, x) as atan(y / x), plus pi where x < 0 < y and minus pi where x < 0 and
// y <= 0. That is wrong for y = 0, where it gives -pi for pi, and NaN for 0 if x is 0 too.
//
// The first and last bins of a real signal's spectrum have y = 0. ONNX Runtime's transform leaves
// rounding noise there, which mostly hides the fault; an exact one does not, and a vocoder that
// reads the phase then sounds different. So the phase of a spectrum gets PyTorch's meaning.
#pragma once

#include "import/ops/translate.h"

namespace ingot::onnx {

/// Changes the inputs of the Atan and the Where of such an atan2, and leaves other nodes alone.
void settle_phase_of_real_bins(SourceNode& node);

}  // namespace ingot::onnx
