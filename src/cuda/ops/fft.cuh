// DFT and STFT in FP32. Signals that fit shared memory go through all stages in one launch, and
// longer ones take a launch for each.
//
// Config: Input, Output.
#include "cuda/ops/fft_params.cuh"

using Point = ingot::formulas::Complex<float>;

/// Some signals, and the threads that work on them together.
struct Team {
  i64 first_signal;
  u32 signals;
  u32 member;
  u32 members;

  /// Calls `action(signal, i)` for each `i` below `count`. Neighbouring threads take neighbouring
  /// signals if `goes_across`.
  template <class Action>
  INLINE void for_each(u32 count, bool goes_across, const Action& action) const {
    const u32 divisor = goes_across ? signals : count;
    for (u32 task = member; task < signals * count; task += members) {
      const u32 high = task / divisor;
      const u32 low = task - high * divisor;
      action(goes_across ? low : high, goes_across ? high : low);
    }
  }
};

INLINE void run_stage(const FftParams& p, int stage, const Team& team, const Point* from,
                      Point* to) {
  const auto& args = p.args;
  const u32 size = args.plan.size;
  const auto goes_across = [&](const auto& strides) {
    return args.inner > 1 && strides.inner < strides.point;
  };
  if (stage == 0) {
    team.for_each(size, goes_across(args.input_strides), [&](u32 signal, u32 i) {
      const auto* x = static_cast<const Config::Input*>(args.input) +
                      args.start_of(team.first_signal + signal, args.input_strides);
      to[signal * size + i] = args.point(i, p.table, [&](i64 offset) { return widen(x[offset]); });
    });
  } else if (stage == fft_stages(args.plan) - 1) {
    team.for_each(args.output_points, goes_across(args.output_strides), [&](u32 signal, u32 i) {
      const Point result = args.result(i, p.table, from[signal * size + i]);
      auto* y = static_cast<Config::Output*>(args.output) + i * args.output_strides.point +
                args.start_of(team.first_signal + signal, args.output_strides);
      y[0] = Stored<Config::Output>::narrow(result.re);
      if (!args.has_complex_output) return;
      y[args.output_strides.part] = Stored<Config::Output>::narrow(result.im);
    });
  } else if (stage == args.plan.pass_count + 1) {
    team.for_each(size, false, [&](u32 signal, u32 i) {
      to[signal * size + i] = args.filtered(i, p.table, from[signal * size + i]);
    });
  } else {
    const auto pass = args.plan.passes[(stage - 1) % (args.plan.pass_count + 1)];
    ingot::formulas::with_radix(pass.radix, [&]<int Radix>() {
      team.for_each(pass.butterflies, false, [&](u32 signal, u32 i) {
        ingot::formulas::butterfly<Radix>(pass, i, i % pass.span, p.table, from + signal * size,
                                          to + signal * size);
      });
    });
  }
}

extern "C" __global__ void __launch_bounds__(1024) fft(const __grid_constant__ FftParams p) {
  extern __shared__ Point shared[];
  Team team{0, u32(p.args.signals), blockIdx.x * blockDim.x + threadIdx.x, gridDim.x * blockDim.x};
  Point* room = p.room;
  if (room == nullptr) {
    const i64 first = i64(blockIdx.x) * p.block_signals;
    team = {first, u32(min(p.args.signals - first, i64{p.block_signals})), threadIdx.x, blockDim.x};
    room = shared;
  }
  const u32 points = team.signals * p.args.plan.size;
  wait_for_previous_step();
  for (int stage = p.first_stage; stage < p.end_stage; ++stage) {
    run_stage(p, stage, team, room + (stage + 1) % 2 * points, room + stage % 2 * points);
    __syncthreads();
  }
}
