// Lists of bounds, sizes and axes must have a fixed length, but a model may compute one whose
// length only a run proves, as `offsets[i : i + 1]`.
#pragma once

#include "import/ops/translate.h"

namespace ingot::onnx {

/// The length of a list, if it is fixed or made of slices of a fixed width that stay in range.
std::optional<int64_t> likely_length(const Value* list);

/// Gives the node's lists the lengths that they must have or are likely to. A run checks them.
void fix_list_lengths(SourceNode& node, bool is_in_body);

}  // namespace ingot::onnx
