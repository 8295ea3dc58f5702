// Recognises the Loop that PyTorch exports for an EmbeddingBag.
#pragma once

#include "rewrite/rule.h"

namespace ingot {

/// Each trip of that Loop slices the indices between two bounds, gathers those rows, may weight
/// them, and reduces them. It would make the host read sizes back for every bag.
bool recognize_embedding_bag(RewriteSite& site);

}  // namespace ingot
