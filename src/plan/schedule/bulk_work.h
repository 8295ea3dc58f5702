// The steps that resize, sample, scatter, select and recur. `lower_bulk.cpp` makes them.
#pragma once

#include <array>
#include <memory>
#include <optional>

#include "core/dim.h"
#include "ops/math/scalar.h"

namespace ingot {

class ArgExtreme;
class NonMaxSuppression;
class Recurrent;
class Resize;
class TopK;
struct Sampling;
struct Value;

/// For each of a node's inputs, its position among the step's, if it is there.
struct InputPlaces {
  template <class T>
  const T* find(const std::vector<void*>& addresses, size_t input) const {
    return places[input] ? static_cast<const T*>(addresses[*places[input]]) : nullptr;
  }

  std::array<std::optional<int>, 8> places;
};

/// Dense [outer, height, width, inner] to the same with other heights and widths, whose pixels are
/// evenly spaced. The further inputs are the node's lists: dense, and FP32 or int64.
struct ResizeDesc {
  const Resize* op;
  /// The entries of the lists that the height and the width stand for. A height may have none.
  std::array<std::optional<int>, 2> entries;
  /// For each entry, the node's sizes.
  Shape inputs;
  Shape outputs;
  InputPlaces lists;
};

/// Dense [images, pixels, channels] to dense [items, pixels, channels]. A second output takes
/// MaxPool's indices. The further inputs are the sampling's lists: dense, and FP32 or int64.
struct SampleDesc {
  std::shared_ptr<const Sampling> sampling;
  InputPlaces lists;
};

/// The updates, the indices and the output have one shape, and any strides. An update goes to its
/// place in the output, which holds the data already, moved along `sizes.size()` axes by an index
/// each. Those indices lie `index_stride` apart.
struct ScatterDesc {
  std::optional<ScalarOp> reduction;
  Shape sizes;
  Shape strides;
  Dim index_stride;
};

/// Dense [rows, length] to dense values, of the same type, and indices, each [rows, k].
struct TopKDesc {
  const TopK* op;
};

/// Dense [outer, length, inner] to dense [outer, inner].
struct ArgExtremeDesc {
  const ArgExtreme* op;
};

/// The node's inputs: dense, and FP32 or int64. The outputs are [capacity, 3], and the number of
/// those rows that were filled.
struct NmsDesc {
  const NonMaxSuppression* op;
  InputPlaces inputs;
};

/// The steps in time of an RNN, GRU or LSTM. Input 0 is X times W, [time, batch, directions, gates
/// times hidden]. The outputs are [time, batch, directions, hidden], then the last state and the
/// last memory, each [directions, batch, hidden] as the first are. All are dense, and FP32 or
/// int32.
struct RecurrentDesc {
  const Recurrent* op;
  /// R, if it is constant. Kernels then pack it, and it is not among the inputs.
  const Value* weights = nullptr;
  InputPlaces inputs;
};

}  // namespace ingot
