// Where whole rows are looked up, all of a tile's addresses are worked out before any is read, so
// that the cache misses of a large table overlap.
#include "cpu/elementwise/lookup.h"

#include <algorithm>
#include <cstring>

namespace ingot::cpu {
namespace {

/// Runs of `length` elements that one set of indices moves, in `rows` by `columns`.
struct Runs {
  int64_t rows;
  int64_t columns;
  int64_t length;
  /// Where each starts in the table, in elements.
  int64_t offsets[Interpreter::tile_elements];
};

template <class Index>
std::optional<BadIndex> move_by(const View2d& indices, int64_t size, int64_t stride, Runs& runs) {
  const int64_t columns = runs.columns;
  int64_t* offset = runs.offsets;
  for (int64_t row = 0; row < runs.rows; ++row) {
    const Index* list = static_cast<const Index*>(indices.data) + row * indices.row_stride;
    for (int64_t column = 0; column < columns; ++column) {
      const int64_t index = list[column * indices.column_stride];
      if (index < -size || index >= size) return BadIndex{index, size};
      *offset++ += (index < 0 ? index + size : index) * stride;
    }
  }
  return std::nullopt;
}

template <class T>
void prefetch(const T* table, const Runs& runs) {
  constexpr int64_t line_elements = 64 / sizeof(T);
  // The hardware follows a longer run by itself.
  const int64_t reach = std::min(runs.length, 4 * line_elements);
  for (int64_t run = 0; run < runs.rows; ++run) {
    const T* start = table + runs.offsets[run];
    for (int64_t i = 0; i < reach; i += line_elements) __builtin_prefetch(start + i);
    __builtin_prefetch(start + reach - 1);
  }
}

template <class T>
void copy_runs(const View2d& from, const Runs& runs, const View2d& to) {
  const T* table = static_cast<const T*>(from.data);
  const int64_t length = runs.length;
  const bool is_contiguous = length >= 4 && from.column_stride == 1 && to.column_stride == 1;
  if (is_contiguous) prefetch(table, runs);
  for (int64_t row = 0; row < runs.rows; ++row) {
    T* target = static_cast<T*>(to.data) + row * to.row_stride;
    const int64_t* offsets = runs.offsets + row * runs.columns;
    if (is_contiguous) {
      std::memcpy(target, table + offsets[0], length * sizeof(T));
    } else if (length > 1) {
      for (int64_t i = 0; i < length; ++i) {
        target[i * to.column_stride] = table[offsets[0] + i * from.column_stride];
      }
    } else {
      for (int64_t i = 0; i < runs.columns; ++i) target[i * to.column_stride] = table[offsets[i]];
    }
  }
}

void copy_unchanged(const View2d& from, const Runs& runs, const View2d& to) {
  switch (element_bytes(from.type)) {
    case 1: return copy_runs<uint8_t>(from, runs, to);
    case 2: return copy_runs<uint16_t>(from, runs, to);
    case 4: return copy_runs<uint32_t>(from, runs, to);
    default: return copy_runs<uint64_t>(from, runs, to);
  }
}

/// The commonest case, in one pass: each FP32 element has one index of its own.
template <class Index>
std::optional<BadIndex> gather_floats(View2d from, View2d indices, int64_t size, int64_t stride,
                                      const Interpreter::Tile& tile, View2d to) {
  const int64_t columns = tile.columns;
  for (int64_t row = 0; row < tile.rows; ++row) {
    const Index* list = static_cast<const Index*>(indices.data) + row * indices.row_stride;
    const float* table = static_cast<const float*>(from.data) + row * from.row_stride;
    float* target = static_cast<float*>(to.data) + row * to.row_stride;
    for (int64_t column = 0; column < columns; ++column) {
      int64_t index = list[column * indices.column_stride];
      if (index < 0 || index >= size) [[unlikely]] {
        if (index < -size || index >= size) return BadIndex{index, size};
        index += size;
      }
      target[column] = table[column * from.column_stride + index * stride];
    }
  }
  return std::nullopt;
}

}  // namespace

bool load_by_index(const Kernels& kernels, const Instruction& instruction,
                   const Interpreter::Tile& tile, const View2d& to) {
  const View2d& from = tile.inputs[instruction.input];
  const bool moves_whole_rows = std::ranges::all_of(instruction.lookups, [&](const Lookup& lookup) {
    return tile.inputs[lookup.index_input].column_stride == 0;
  });
  if (!moves_whole_rows && instruction.lookups.size() == 1 && from.type == DataType::float32 &&
      to.has_float_rows()) {
    const Lookup& lookup = instruction.lookups.front();
    const View2d& indices = tile.inputs[lookup.index_input];
    const auto gather =
        indices.type == DataType::int32 ? gather_floats<int32_t> : gather_floats<int64_t>;
    const auto bad = gather(from, indices, lookup.size.evaluate(*tile.symbols),
                            lookup.stride.evaluate(*tile.symbols), tile, to);
    if (bad) *tile.bad_index = *bad;
    return !bad;
  }
  Runs runs;
  runs.rows = tile.rows;
  runs.columns = moves_whole_rows ? 1 : tile.columns;
  runs.length = moves_whole_rows ? tile.columns : 1;
  for (int64_t row = 0, columns = runs.columns; row < tile.rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      runs.offsets[row * columns + column] = row * from.row_stride + column * from.column_stride;
    }
  }
  for (const Lookup& lookup : instruction.lookups) {
    const View2d& indices = tile.inputs[lookup.index_input];
    const auto move = indices.type == DataType::int32 ? move_by<int32_t> : move_by<int64_t>;
    const int64_t size = lookup.size.evaluate(*tile.symbols);
    if (const auto bad = move(indices, size, lookup.stride.evaluate(*tile.symbols), runs)) {
      *tile.bad_index = *bad;
      return false;
    }
  }
  if (from.type == to.type) {
    copy_unchanged(from, runs, to);
    return true;
  }
  uint64_t room[Interpreter::tile_elements];
  const View2d gathered{room, from.type, tile.columns, 1};
  copy_unchanged(from, runs, gathered);
  copy_2d(kernels, gathered, to, tile.rows, tile.columns);
  return true;
}

}  // namespace ingot::cpu
