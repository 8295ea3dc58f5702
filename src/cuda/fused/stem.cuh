// The first convolution of an image network, straight from an input of few channels in any layout
// and type. It can normalise that input first, and pool its own results. A block takes one patch of
// the image after another.
//
// Config: Source, Input, Result, channels, pixel_channels, kernel_y, kernel_x, stride_y, stride_x,
// groups, warps, lines, lines_at_once, has_pool, pool_kernel_y, pool_kernel_x, pool_stride_y,
// pool_stride_x, patch_width, resident_blocks, tile_height and tile_width. `Prologue` is generated.
#include "cuda/fused/stem_params.cuh"
#include "cuda/fused/stem_products.cuh"
#include "cuda/gemm/tile_epilogue.cuh"
#include "cuda/gemm/weight_prefetch.cuh"

constexpr int threads = Config::warps * warp_size;
constexpr int line_results = 16;

constexpr int patch_height = (Config::lines - 1) * Config::stride_y + Config::kernel_y;
constexpr int patch_width = Config::patch_width;
constexpr int patch_pixels = patch_height * patch_width;

/// Results wait for the pool by group. The gap between groups spares it bank conflicts.
constexpr int result_bytes = filter_group * sizeof(Config::Result);
constexpr int group_bytes = (Config::lines * line_results + 1) * result_bytes;
constexpr int table_entries = sizeof(Config::Source) == 1 ? 256 * Config::channels : 0;
constexpr int table_start = Products::shared_bytes;
constexpr int patch_start = table_start + table_entries * sizeof(Config::Input);
constexpr int results_start = patch_start + ceil_div(patch_pixels * pixel_bytes, 128) * 128;

struct Patch {
  INLINE Patch(const ConvParams& p, const StemParams& stem, u32 number) {
    corner = Pixel::of_row(p.is_reversed ? stem.patches - 1 - number : number,
                           ceil_div(stem.y.output, Config::tile_height),
                           ceil_div(stem.x.output, Config::tile_width));
    corner.y *= Config::tile_height;
    corner.x *= Config::tile_width;
    top = corner.y * Config::pool_stride_y - stem.y.pad_before;
    left = corner.x * Config::pool_stride_x - stem.x.pad_before;
  }

  /// Its first output.
  Pixel corner;
  /// Its first result of the convolution.
  int top;
  int left;
};

/// Turns the input's values into the layer's. Bytes go through a table of all 256 for each channel.
class Converter {
 public:
  /// A barrier must follow.
  INLINE Converter(const Prologue& prologue, char* memory)
      : prologue_(prologue), table_(reinterpret_cast<Config::Input*>(memory + table_start)) {
    for (int i = threadIdx.x; i < table_entries; i += threads) {
      const u8 byte = i % 256;
      table_[i] = computed(reinterpret_cast<const Config::Source&>(byte), i / 256);
    }
  }

  INLINE Config::Input operator()(Config::Source value, int channel) const {
    if constexpr (table_entries == 0) return computed(value, channel);
    return table_[256 * channel + reinterpret_cast<const u8&>(value)];
  }

 private:
  INLINE Config::Input computed(Config::Source value, int channel) const {
    return Stored<Config::Input>::narrow(prologue_.apply(widen(value), channel));
  }

  const Prologue& prologue_;
  Config::Input* table_;
};

/// A thread's pixels of a patch, on their way from the input to shared memory. They lie in one
/// column.
class PatchLoader {
 public:
  INLINE void start(const ConvParams& p, const Patch& patch) {
    const int top = patch.top * Config::stride_y - p.y.pad_before + threadIdx.x / patch_width;
    const int x = patch.left * Config::stride_x - p.x.pad_before + threadIdx.x % patch_width;
    const auto* pixel = static_cast<const Config::Source*>(p.input) +
                        patch.corner.image * p.input_strides[0] + top * p.input_strides[1] +
                        x * p.input_strides[2];
    top_ = top;
    height_ = is_within(x, p.x.input) ? p.y.input : 0;
#pragma unroll
    for (int c = 0; c < Config::channels; ++c) {
      const Config::Source* next = pixel + c * p.input_strides[3];
#pragma unroll
      for (int pass = 0; pass < passes; ++pass) {
        values_[pass][c] = load_or_zero<1>(next, has(pass)).items[0];
        next += pass_lines * p.input_strides[1];
        // Otherwise each address is multiplied out anew.
        asm("" : "+l"(next));
        __builtin_assume(__isGlobal(next));
      }
    }
  }

  INLINE void land(const Converter& convert, char* patch) const {
    Config::Input converted[passes][Config::channels];
#pragma unroll
    for (int i = 0; i < passes * Config::channels; ++i) {
      const int c = i % Config::channels;
      converted[i / Config::channels][c] = convert(values_[i / Config::channels][c], c);
    }
#pragma unroll
    for (int pass = 0; pass < passes; ++pass) {
      const int first = pass * pass_lines * patch_width;
      if (threadIdx.x >= smaller(pass_lines * patch_width, patch_pixels - first)) return;
      auto* pixel = reinterpret_cast<u16*>(patch + (first + threadIdx.x) * pixel_bytes);
#pragma unroll
      for (int c = 0; c < Config::pixel_channels; ++c) {
        pixel[c] = c < Config::channels && has(pass) ? converted[pass][c].bits : 0;
      }
    }
  }

 private:
  static constexpr int pass_lines = threads / patch_width;
  static constexpr int passes = ceil_div(patch_height, pass_lines);

  INLINE bool has(int pass) const { return is_within(top_ + pass * pass_lines, height_); }

  Config::Source values_[passes][Config::channels];
  int top_;
  /// The input's, or 0 for a column in the padding.
  int height_;
};

class Convolution {
 public:
  INLINE Convolution(const ConvParams& p, const Epilogue& epilogue, char* memory)
      : p_(p), epilogue_(epilogue), products_(p.weights, first_group(), memory) {}

  INLINE void run(const Patch& patch, char* memory) const {
    Epilogue::Columns<run_length> columns[Products::warp_groups];
#pragma unroll
    for (int i = 0; i < Products::warp_groups; ++i) {
      columns[i] = epilogue_.load_columns<run_length>(readable_filter(first_group() + i));
    }
    OverflowWatch watch;
#pragma unroll 1
    for (int turn = 0; turn < Config::lines / lines_in_turn; ++turn) {
      const int first_line =
          turn * lines_in_turn + threadIdx.x / warp_size / warps_across * Config::lines_at_once;
      float sums[Config::lines_at_once][16 * Products::warp_groups] = {};
      products_.multiply(sums, memory + patch_start + first_line * Config::stride_y * line_bytes);
#pragma unroll
      for (int i = 0; i < 2 * Config::lines_at_once * Products::warp_groups; ++i) {
        const int index = i / Products::warp_groups;
        const int group = i % Products::warp_groups;
        const int column = index % 2 * 8 + threadIdx.x % warp_size / 4;
        float run[run_length];
        gather_run(sums, index, group, run);
        finish(run, columns[group], patch, first_line + index / 2, column, first_group() + group,
               memory, watch);
      }
    }
    watch.report(epilogue_.fault);
  }

 private:
  static constexpr int warps_across = Config::groups / Products::warp_groups;
  static constexpr int lines_in_turn = Config::warps / warps_across * Config::lines_at_once;

  static INLINE int first_group() { return threadIdx.x / warp_size % warps_across; }
  static INLINE int filter_of(int group) {
    return group * filter_group + threadIdx.x % 4 * run_length;
  }
  INLINE int readable_filter(int group) const {
    return min(filter_of(group), p_.filters - run_length);
  }

  INLINE void finish(const float (&run)[run_length], const Epilogue::Columns<run_length>& columns,
                     const Patch& patch, int line, int column, int group, char* memory,
                     OverflowWatch& watch) const {
    const int y = patch.top + line;
    const int x = patch.left + column;
    const bool is_there =
        is_within(y, p_.y.output) && is_within(x, p_.x.output) && filter_of(group) < p_.filters;
    if constexpr (Config::has_pool) {
      using Run = Packed<Config::Result, run_length>;
      float results[run_length];
      epilogue_.compute(run, columns, {}, results, is_there, watch);
      char* pixel = memory + results_start + group * group_bytes +
                    (line * line_results + column) * result_bytes;
      reinterpret_cast<Run*>(pixel)[threadIdx.x % 4] = Run::from(results);
    } else {
      const int row = is_there ? (patch.corner.image * p_.y.output + y) * p_.x.output + x : 0;
      const auto cells = epilogue_.load_cells<run_length>(row, readable_filter(group));
      epilogue_.finish(run, columns, cells, row, filter_of(group), is_there, watch);
    }
  }

  const ConvParams& p_;
  const Epilogue& epilogue_;
  Products products_;
};

/// The running maximum of the numbers in a word. NaN wins.
template <class T>
class WordPeak {
 public:
  INLINE void add(u32 word, bool is_first) {
    peak_ = is_first ? word : larger_halves(peak_, word);
    // Bytes are compared as the upper parts of halves, which is far cheaper than bytewise.
    if constexpr (sizeof(T) == 1) even_ = is_first ? word << 8 : larger_halves(even_, word << 8);
  }

  INLINE u32 word() const { return sizeof(T) == 1 ? __byte_perm(even_, peak_, 0x7351) : peak_; }

 private:
  static INLINE u32 larger_halves(u32 a, u32 b) {
    if constexpr (sizeof(T) == 1) {
      return T(-1) < 0 ? __vmaxs2(a, b) : __vmaxu2(a, b);
#if __CUDA_ARCH__ >= 800
    } else if constexpr (is_half<T>) {
      asm("max.NaN.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
      return a;
#endif
    } else {
      const Packed<T, 2> left{a};
      const Packed<T, 2> right{b};
      return pack_pair<T>(scalar::max(left[0], right[0]), scalar::max(left[1], right[1]));
    }
  }

  u32 peak_;
  u32 even_ = 0;
};

/// A tap in the padding reads the nearest result instead, which leaves a maximum as it is.
template <class T>
INLINE void pool(const ConvParams& p, const StemParams& stem, const Patch& patch,
                 const char* results) {
  constexpr int group_pieces = result_bytes / 16;
  constexpr int pieces = Config::groups * group_pieces;
#pragma unroll 1
  for (u32 item = threadIdx.x; item < Config::tile_height * Config::tile_width * pieces;
       item += threads) {
    const int piece = item % pieces;
    const int y = patch.corner.y + item / pieces / Config::tile_width;
    const int x = patch.corner.x + item / pieces % Config::tile_width;
    const int filter = piece * 16 / sizeof(T);
    if (y >= stem.y.output || x >= stem.x.output || filter >= p.filters) continue;
    const char* first = results + piece / group_pieces * group_bytes + piece % group_pieces * 16;
    WordPeak<T> peaks[4];
#pragma unroll
    for (int tap = 0; tap < Config::pool_kernel_y * Config::pool_kernel_x; ++tap) {
      const int down = y * Config::pool_stride_y - stem.y.pad_before + tap / Config::pool_kernel_x;
      const int across =
          x * Config::pool_stride_x - stem.x.pad_before + tap % Config::pool_kernel_x;
      const int line = min(max(down, 0), p.y.output - 1) - patch.top;
      const int column = min(max(across, 0), p.x.output - 1) - patch.left;
      const auto words = load<4>(
          reinterpret_cast<const u32*>(first + (line * line_results + column) * result_bytes));
#pragma unroll
      for (int i = 0; i < 4; ++i) peaks[i].add(words[i], tap == 0);
    }
    const i64 row = (patch.corner.image * stem.y.output + y) * stem.x.output + x;
    store(reinterpret_cast<u32*>(static_cast<T*>(stem.output) + row * p.filters + filter),
          {peaks[0].word(), peaks[1].word(), peaks[2].word(), peaks[3].word()});
  }
}

template <bool HasPool>
INLINE void run_patches(const ConvParams& p, const StemParams& stem, const Converter& converter,
                        const Convolution& convolution, char* memory) {
  PatchLoader loader;
  loader.start(p, Patch(p, stem, blockIdx.x));
  prefetch_next_weights_by_block(p);
  for (u32 number = blockIdx.x; number < stem.patches; number += gridDim.x) {
    const Patch patch(p, stem, number);
    const auto start_next = [&] {
      if (number + gridDim.x < stem.patches) loader.start(p, Patch(p, stem, number + gridDim.x));
    };
    loader.land(converter, memory + patch_start);
    __syncthreads();
    // The pool hides the loads as well as the products do, and needs fewer registers.
    if constexpr (!HasPool) start_next();
    convolution.run(patch, memory);
    __syncthreads();
    if constexpr (HasPool) {
      start_next();
      pool<Config::Result>(p, stem, patch, memory + results_start);
    }
  }
}

extern "C" __global__ void __launch_bounds__(threads, Config::resident_blocks)
    stem(const __grid_constant__ ConvParams p, const __grid_constant__ StemParams stem,
         const __grid_constant__ Prologue prologue, const __grid_constant__ Epilogue epilogue) {
  extern __shared__ __align__(1024) char memory[];
  const Convolution convolution(p, epilogue, memory);
  const Converter converter(prologue, memory);
  __syncthreads();
  wait_for_previous_step();
  run_patches<Config::has_pool>(p, stem, converter, convolution, memory);
}
