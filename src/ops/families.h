// Each family of operators lists its members in its own source file.
#pragma once

#include "ops/operator.h"

namespace ingot {

OperatorTable check_operators();
OperatorTable control_operators();
OperatorTable elementwise_operators();
OperatorTable fourier_operators();
OperatorTable gather_operators();
OperatorTable generator_operators();
OperatorTable join_operators();
OperatorTable linear_attention_operators();
OperatorTable matrix_operators();
OperatorTable normalization_operators();
OperatorTable packing_operators();
OperatorTable plugin_operators();
OperatorTable quantization_operators();
OperatorTable random_operators();
OperatorTable rare_operators();
OperatorTable recurrent_operators();
OperatorTable reduction_operators();
OperatorTable reshape_operators();
OperatorTable resize_operators();
OperatorTable sampling_operators();
OperatorTable scatter_operators();
OperatorTable selection_operators();
OperatorTable sequence_operators();
OperatorTable view_operators();
OperatorTable window_operators();

}  // namespace ingot
