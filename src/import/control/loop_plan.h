// Builds an ingot.Loop around a body whose shapes may change from trip to trip.
#pragma once

#include "import/control/body.h"

namespace ingot::onnx {

/// The inside of a loop. Writing the body replaces `carried`, and sets the last two.
struct Trip {
  BodyDraft& body;
  Value* number;
  OnnxValues carried;
  /// What stands for the loop's `shared` items.
  OnnxValues shared;
  /// Null to go on in any case.
  Value* condition = nullptr;
  Values slices;
};

struct LoopPlan {
  const BlockNode& node;
  /// Either may be null.
  Value* most_trips;
  Value* condition;
  OnnxValues carried;
  /// What the body reads besides the tensors that the node captures.
  OnnxValues shared;
  std::function<void(Trip&)> write_body;
  /// The positions of the carried sequences that the body only appends to. Each trip starts them
  /// empty, and the loop joins what it adds, since carrying them would copy them on every trip.
  std::set<size_t> only_appended;
};

/// Returns the carried values, then the stacked slices.
OnnxValues add_loop(Scope& scope, LoopPlan plan);

}  // namespace ingot::onnx
