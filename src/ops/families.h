// Each family of operators lists its members in its own source file.
#pragma once

#include "ops/operator.h"

namespace ingot {

OperatorTable check_operators();
OperatorTable elementwise_operators();
OperatorTable gather_operators();
OperatorTable generator_operators();
OperatorTable join_operators();
OperatorTable matrix_operators();
OperatorTable normalization_operators();
OperatorTable quantization_operators();
OperatorTable reduction_operators();
OperatorTable reshape_operators();
OperatorTable view_operators();
OperatorTable window_operators();

}  // namespace ingot
