// Fusion over a finished schedule, in the order of the passes. Here reshapes, transposes, slices
// and broadcasts are only strides, so steps fuse across them whatever operators they came from.
#pragma once

#include "plan/backend.h"

namespace ingot {

/// Computes an element-wise step's result where other such steps read it.
void inline_pointwise_steps(Schedule& schedule, const Backend& backend);
/// Lets attention and the epilogues of layers reach across a copy by their own strides.
void bypass_copies(Schedule& schedule, const Backend& backend);
/// Lets each MatMul read its factors from where copies took them, and makes the element-wise steps
/// and copies that follow it its epilogue.
void fuse_into_matmuls(Schedule& schedule);
/// Adds an element-wise step or a copy to the epilogue of the layer whose result only it reads.
void extend_epilogues(Schedule& schedule, const Backend& backend);
/// Makes element-wise steps and copies the prologue and the epilogues of the reduction, softmax or
/// norm next to them. A result that other steps read as well becomes one more output.
void fuse_into_reductions(Schedule& schedule);
/// Removes a copy of a whole buffer into another, as its writers can write there at once.
void write_in_place(Schedule& schedule);
/// Where kernels are generated: makes one step of element-wise steps that meet in a Concat, a Pad,
/// a gather, or a reshape that strides cannot express.
void form_pointwise_trees(Schedule& schedule);
/// Makes one step with several results of element-wise steps over the same elements.
void merge_pointwise_siblings(Schedule& schedule);
/// Where kernels are generated: makes element-wise steps of scatters that move whole rows, and then
/// one launch of neighbouring element-wise steps that do not depend on each other.
void batch_pointwise_steps(Schedule& schedule);
/// Makes BF16 of each FP32 buffer whose steps all `takes_bfloat`.
void store_in_bfloat(Schedule& schedule, const Backend& backend);
/// Lets each layer with more than bias, residual and clamp compete with a plain layer and a step
/// for the rest.
void offer_unfused_epilogues(Schedule& schedule);
/// Adds a step with a `FusedDesc` behind each run of steps for which the back end has one kernel.
void offer_fused_steps(Schedule& schedule, const Backend& backend);

}  // namespace ingot
