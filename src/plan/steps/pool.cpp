#include "plan/steps/pool.h"

#include "plan/lower/concat_planner.h"
#include "plan/lower/lowering.h"

namespace ingot {
namespace {

/// A maximum or a mean over a box is one over its planes' maxima or means.
void pool_volume(const Operand& volume, const std::vector<WindowAxis>& axes, PoolKind kind,
                 const Operand& result, ScheduleBuilder& builder) {
  const Dim& batch = volume.shape[0];
  const Dim& channels = volume.shape[1];
  const Dim pixels = axes[1].output * axes[2].output;
  const Shape planes{batch * axes[0].input, axes[1].output, axes[2].output, channels};
  Operand pooled = volume;
  if (axes[0].is_identity() || !axes[1].is_identity() || !axes[2].is_identity()) {
    pooled = axes[0].is_identity() ? with_shape(result, planes)
                                   : builder.allocate(planes, first_integers(4), volume.type);
    builder.add_step(PoolDesc{as_image_axes(axes), kind},
                     {with_shape(volume, {planes[0], axes[1].input, axes[2].input, channels})},
                     {pooled});
  }
  if (axes[0].is_identity()) return;
  builder.add_step(PoolDesc{{axes[0], {.input = pixels, .output = pixels}}, kind},
                   {with_shape(pooled, {batch, axes[0].input, pixels, channels})},
                   {with_shape(result, {batch, axes[0].output, pixels, channels})});
}

bool lower_pool(const Node& node, const Pool& pool, ScheduleBuilder& builder) {
  const Value* x = node.inputs[0];
  if (x->rank() > 5 || node.outputs.size() > 1) return false;
  const Ints order = channels_last(x->rank());
  const std::optional<Operand> spaced = as_spaced_image(x, builder);
  const Operand source = spaced ? *spaced : dense_as_stored(x, order, builder);
  const bool is_activation = builder.is_activation(source, x->type);
  const Operand y = spaced ? builder.concats().allocate_for(node.output(), order, is_activation)
                           : builder.allocate_for(node.output(), order, is_activation);
  const std::vector<WindowAxis> axes = pool.axes(x->shape);
  if (axes.size() == 3) {
    pool_volume(source, axes, pool.kind, y, builder);
  } else {
    builder.add_step(PoolDesc{as_image_axes(axes), pool.kind}, {spaced ? source : as_image(source)},
                     {as_image(y)});
  }
  return true;
}

const Registered<Lowering> pool_lowerings{lowering_of<Pool>(lower_pool)};

}  // namespace
}  // namespace ingot
