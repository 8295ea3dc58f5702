// How the kernels for batched GEMMs, and their generated `Epilogue`, find their elements.
#pragma once

#include "cuda/codegen/scalar.cuh"
#include "cuda/gemm/matmul_params.cuh"

/// An element of the result.
struct Place {
  int batch[batch_axes];
  int row;
  int column;

  /// The corner of a tile. Tiles are numbered along the rows of one matrix after another.
  static INLINE Place of_tile(const MatMulParams& p, u32 tile, int tile_rows, int tile_columns) {
    const Pixel place =
        Pixel::of_row(tile, ceil_div(p.rows, tile_rows), ceil_div(p.columns, tile_columns));
    const Pixel matrix = Pixel::of_row(place.image, p.batch[1], p.batch[2]);
    return {{matrix.image, matrix.y, matrix.x}, place.y * tile_rows, place.x * tile_columns};
  }

  INLINE Place moved(int down, int across) const {
    return {{batch[0], batch[1], batch[2]}, row + down, column + across};
  }
  INLINE bool is_inside(const MatMulParams& p) const { return row < p.rows && column < p.columns; }
  INLINE i64 batch_offset(const i64 (&strides)[batch_axes]) const {
    return batch[0] * strides[0] + batch[1] * strides[1] + batch[2] * strides[2];
  }
};

/// The output, or an input of the epilogue.
template <class T, bool HasContiguousRows>
struct Matrices {
  T* data;
  i64 batch_strides[batch_axes];
  i64 row_stride;
  i64 column_stride;

  INLINE T* at(const Place& place) const {
    return data + place.batch_offset(batch_strides) + place.row * row_stride +
           place.column * (HasContiguousRows ? 1 : column_stride);
  }
};

template <class T>
INLINE const T* start_of_line(const FactorParams& factor, const Place& place, int line) {
  return static_cast<const T*>(factor.data) + place.batch_offset(factor.batch_strides) +
         line * factor.line_stride;
}

/// The blocks of K that this block of threads takes. blockIdx.y numbers the parts of split-K.
struct KRange {
  INLINE KRange(const MatMulParams& p, int k_block) {
    const int all = ceil_div(p.k_size, k_block);
    const int each = ceil_div(all, gridDim.y);
    const int skipped = min(int(blockIdx.y) * each, all);
    blocks = min(each, all - skipped);
    first = skipped * k_block;
    size = max(min(blocks * k_block, p.k_size - first), 0);
  }

  int blocks;
  /// In elements.
  int first;
  int size;
};
