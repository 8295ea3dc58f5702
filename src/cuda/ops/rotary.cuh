// Rotary embedding. A thread makes `width` neighbouring features of one head.
//
// Config: Input, Cosine, Sine, Output, width, head_size, rotated_width, is_interleaved and
// has_entry_per_pair. No vector straddles the end of the rotated features, or that of a half.
#include "cuda/ops/rotary_params.cuh"

constexpr int width = Config::width;
constexpr int pairs = Config::rotated_width / 2;
constexpr bool holds_own_partners = Config::is_interleaved && width > 1;
constexpr int features_per_entry = holds_own_partners && Config::has_entry_per_pair ? 2 : 1;

template <class T>
INLINE const T* head_in(const StackParams& stack, u32 head, const RotaryParams& p) {
  const u32 matrix = head / p.rows;
  return static_cast<const T*>(stack.data) + matrix / p.inner * stack.strides[0] +
         matrix % p.inner * stack.strides[1] + head % p.rows * stack.strides[2];
}

INLINE bool is_first_of_pair(int feature) {
  return Config::is_interleaved ? feature % 2 == 0 : feature < pairs;
}

INLINE int partner_of(int feature) {
  const int distance = Config::is_interleaved ? 1 : pairs;
  return is_first_of_pair(feature) ? feature + distance : feature - distance;
}

INLINE int entry_of(int feature) {
  if (!Config::has_entry_per_pair) return feature;
  return Config::is_interleaved ? feature / 2 : feature % pairs;
}

extern "C" __global__ void __launch_bounds__(256) rotary(const __grid_constant__ RotaryParams p) {
  constexpr u32 vectors = Config::head_size / width;
  const u32 thread = block_number(p.is_reversed) * blockDim.x + threadIdx.x;
  const u32 head = thread / vectors;
  const int first = thread % vectors * width;
  const auto* x = head_in<Config::Input>(p.x, head, p);
  const auto* cosine_row = head_in<Config::Cosine>(p.cosines, head, p);
  const auto* sine_row = head_in<Config::Sine>(p.sines, head, p);
  wait_for_previous_step();
  if (thread >= p.threads) return;

  const auto own = load<width>(x + first);
  float results[width];
#pragma unroll
  for (int i = 0; i < width; ++i) results[i] = own[i];
  if (first < Config::rotated_width) {
    const auto others = holds_own_partners ? own : load<width>(x + partner_of(first));
    const auto cosines = load<width / features_per_entry>(cosine_row + entry_of(first));
    const auto sines = load<width / features_per_entry>(sine_row + entry_of(first));
#pragma unroll
    for (int i = 0; i < width; ++i) {
      const float partner = others[holds_own_partners ? i ^ 1 : i];
      const float sine = sines[i / features_per_entry];
      const bool is_first = is_first_of_pair(holds_own_partners ? i : first);
      results[i] = own[i] * cosines[i / features_per_entry] + partner * (is_first ? -sine : sine);
    }
  }
  store(static_cast<Config::Output*>(p.output) + i64(thread) * width, results);
}
