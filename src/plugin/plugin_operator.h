// `ingot.Plugin`: a node that a plugin computes.
#pragma once

#include "ops/node_builder.h"
#include "plugin/instance.h"

namespace ingot {

/// Its attributes are `plugin_name`, `plugin_version`, `plugin_namespace` and the plugin's fields.
/// An output with a size that the kernel finds has its largest shape here, and one more output, the
/// last, lists the true sizes.
class PluginOperator final : public Operator {
 public:
  struct FoundSize {
    size_t output;
    int64_t axis;
    /// Its position in the list of true sizes.
    int64_t number;
  };

  explicit PluginOperator(AttributeReader& attributes);

  void infer(Inference& inference) const override { infer_with_found_sizes(inference); }
  std::vector<FoundSize> infer_with_found_sizes(Inference& inference) const;
  void reference(InputTensors inputs, OutputTensors outputs) const override;
  /// Keeps a plugin that has only a GPU kernel from being computed ahead of time.
  bool is_random() const override { return !instance.has_kernel(false); }

  const PluginInstance instance;
};

/// Adds the plugin that `name` and the attributes ask for, and returns its outputs, cut to their
/// true sizes. A `output_count` of 0 means all that it has.
std::vector<Value*> add_plugin(NodeBuilder& build, const std::string& name,
                               const std::vector<Value*>& inputs, Attributes attributes,
                               size_t output_count);

}  // namespace ingot
