#include "backend/guarded_backend.h"

#include <algorithm>

#include "ingot/error.h"

namespace ingot::test {
namespace {

constexpr int64_t guard_bytes = 16 * buffer_alignment;
/// NaN in every floating-point type, but not the NaN that arithmetic gives.
constexpr uint8_t poison = 0xFF;

class GuardedKernel final : public Kernel {
 public:
  GuardedKernel(std::unique_ptr<Kernel> inner, GuardedBackend& backend)
      : inner_(std::move(inner)), backend_(backend) {
    weights = inner_->weights;
  }

  bool can_run_concurrently() const override {
    return backend_.uses_host_memory() || inner_->can_run_concurrently();
  }

  bool can_wait_late() const override { return inner_->can_wait_late(); }
  bool can_normalize(const SymbolValues& symbols) const override {
    return inner_->can_normalize(symbols);
  }

  Launch bind(const Binding& binding) const override {
    try {
      Binding guarded = binding;
      guarded.workspace = backend_.allocate(inner_->workspace_bytes(binding.symbols)).get();
      if (const size_t bytes = inner_->worker_bytes(binding.symbols); bytes > 0) {
        guarded.worker_memory = {backend_.allocate(bytes * backend_.threads()).get(),
                                 static_cast<int64_t>(bytes)};
      }
      Launch launch = inner_->bind(guarded);
      if (!backend_.uses_host_memory()) return launch;
      return backend_.in_reversed_group(std::move(launch), binding.follows_in_group);
    } catch (const Error& error) {
      throw Declined(error.what());
    }
  }

 private:
  std::unique_ptr<Kernel> inner_;
  GuardedBackend& backend_;
};

}  // namespace

Launch GuardedBackend::in_reversed_group(Launch launch, bool follows_in_group) {
  if (!follows_in_group) group_ = std::make_shared<std::vector<Launch>>();
  group_->insert(group_->begin(), std::move(launch));
  if (follows_in_group) return [] {};
  return [group = group_] {
    for (const Launch& member : *group) member();
  };
}

Memory GuardedBackend::allocate(size_t bytes) {
  if (!has_guards_) return bare_blocks_.emplace_back(inner_.allocate(bytes));
  const std::vector<uint8_t> content(bytes + 2 * guard_bytes, poison);
  Memory block = inner_.allocate(content.size());
  queue_->upload(block.get(), content.data(), content.size());
  queue_->wait();
  blocks_.emplace_back(block, bytes);
  return {block, offset_by(block.get(), guard_bytes)};
}

bool GuardedBackend::is_intact() {
  std::vector<uint8_t> guard(guard_bytes);
  for (const auto& [block, bytes] : blocks_) {
    for (const int64_t start : {int64_t{0}, guard_bytes + static_cast<int64_t>(bytes)}) {
      queue_->download(guard.data(), offset_by(block.get(), start), guard.size());
      if (std::ranges::count(guard, poison) != guard_bytes) return false;
    }
  }
  return true;
}

std::unique_ptr<Kernel> GuardedBackend::create_kernel(const Step& step, const std::string& tactic,
                                                      WeightPool& weights) {
  return std::make_unique<GuardedKernel>(inner_.create_kernel(step, tactic, weights), *this);
}

}  // namespace ingot::test
