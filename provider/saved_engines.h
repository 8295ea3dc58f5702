// EPContext nodes, in which a model holds an engine or names its file.
#pragma once

#include "settings.h"

namespace ingot::provider {

/// Whether it is an EPContext node that this provider wrote.
bool is_saved_engine(const Ort::ConstNode& node);
Handle<IngotEngine> load_saved_engine(const Ort::ConstNode& node,
                                      const std::filesystem::path& model, const Settings& settings);
/// The node that stands for `fused` in the saved model.
Ort::Node save_engine(const IngotEngine* engine, const Ort::ConstNode& fused,
                      const std::filesystem::path& model, const Settings& settings);

}  // namespace ingot::provider
