#include "cuda/ops/draw_token.h"

#include <algorithm>

#include "cuda/ops/draw_token_params.cuh"

namespace ingot::cuda {
namespace {

class GpuSampler final : public DeviceSampler {
 public:
  GpuSampler(GpuQueue& queue, std::shared_ptr<CUfunc_st> function)
      : queue_(queue),
        function_(std::move(function)),
        token_(queue.gpu.allocate(sizeof(int64_t))),
        scratch_(queue.gpu.allocate(sizeof(DrawScratch))) {
    queue.fill_with_zeros(scratch_.get(), sizeof(DrawScratch));
  }

  // NOLINTNEXTLINE(bugprone-exception-escape): the constructor has loaded the driver.
  ~GpuSampler() override {
    if (!queue_.gpu.is_alive()) return;
    const Gpu::Scope scope(queue_.gpu);
    for (const Slot& slot : slots_) driver().synchronize_event(slot.done.get());
  }

  void ban(std::span<const int64_t> tokens) override {
    constexpr int64_t word_bits = 32;
    bannable_ = tokens.empty() ? 0 : checked_int32(std::ranges::max(tokens) + 1);
    if (tokens.empty()) return;
    std::vector<uint32_t> bits(ceil_div(bannable_, word_bits));
    for (const int64_t token : tokens) bits[token / word_bits] |= 1U << token % word_bits;
    banned_ = queue_.gpu.allocate(bits.size() * sizeof(uint32_t));
    queue_.start_upload(banned_.get(), bits.data(), bits.size() * sizeof(uint32_t));
  }

  void start(size_t slot, const TokenDraw& draw) override {
    const Gpu::Scope scope(queue_.gpu);
    while (slots_.size() <= slot) {
      slots_.push_back({queue_.gpu.allocate_mapped(sizeof(DrawResult)),
                        queue_.gpu.create_event(CU_EVENT_DISABLE_TIMING)});
    }
    const DrawParams params{draw.logits,
                            static_cast<const unsigned*>(banned_.get()),
                            bannable_,
                            checked_int32(draw.words),
                            draw.temperature,
                            draw.top_k,
                            draw.top_p,
                            draw.uniform,
                            queue_.fault_record(),
                            static_cast<DrawScratch*>(scratch_.get()),
                            static_cast<i64*>(token_.get()),
                            static_cast<DrawResult*>(slots_[slot].result.get())};
    const SymbolValues no_symbols;
    const int64_t blocks = std::min<int64_t>({ceil_div(draw.words, vector_elements * draw_threads),
                                              most_draw_blocks, queue_.gpu.target.multiprocessors});
    // A greedy choice has no barrier between its blocks.
    const Grid grid{
        .blocks = blocks, .threads = draw_threads, .is_cooperative = draw.temperature > 0};
    make_launch({no_symbols, queue_}, function_, grid, Arguments().add(params))();
    check(driver().record_event(slots_[slot].done.get(), queue_.stream()), "choose a token");
  }

  DrawnToken finish(size_t slot) override {
    const Gpu::Scope scope(queue_.gpu);
    check(driver().synchronize_event(slots_.at(slot).done.get()), "choose a token");
    const auto& result = *static_cast<const DrawResult*>(slots_[slot].result.get());
    return {result.token, result.peak, result.follows_fault != 0};
  }

  const void* latest_token() const override { return token_.get(); }

 private:
  struct Slot {
    Memory result;
    std::shared_ptr<CUevent_st> done;
  };

  GpuQueue& queue_;
  std::shared_ptr<CUfunc_st> function_;
  Memory token_;
  Memory scratch_;
  Memory banned_;
  int bannable_ = 0;
  std::vector<Slot> slots_;
};

}  // namespace

KernelSource draw_token_source(DataType logit_type) {
  return Config().type("Logit", logit_type).source("ops/draw_token");
}

std::unique_ptr<DeviceSampler> make_sampler(GpuQueue& queue, std::shared_ptr<CUfunc_st> function) {
  return std::make_unique<GpuSampler>(queue, std::move(function));
}

}  // namespace ingot::cuda
