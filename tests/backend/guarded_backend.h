// A back end that catches stray writes and reads of unwritten memory.
#pragma once

#include "plan/backend.h"
#include "plan/steps/conv.h"

namespace ingot::test {

/// What a kernel's `bind` threw. It is no `Error`, so it cannot be taken for a fault in a run.
struct Declined : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Passes everything on to another back end, but fills each allocation with NaN, puts guard bytes
/// on both sides of it, and gives each workspace an allocation of its own. On a CPU it also forms
/// concurrent groups, and runs each backwards, which shows if its steps depend on each other.
class GuardedBackend final : public Backend {
 public:
  /// Guards would hide stray reads from a tool that checks each access.
  GuardedBackend(Backend& inner, bool has_guards)
      : inner_(inner), queue_(inner.create_queue()), has_guards_(has_guards) {}

  /// Whether all guard bytes are as they were.
  bool is_intact();

  /// What to launch in place of `launch`, so that its concurrent group runs backwards.
  Launch in_reversed_group(Launch launch, bool follows_in_group);

  Memory allocate(size_t bytes) override;
  std::unique_ptr<Kernel> create_kernel(const Step& step, const std::string& tactic,
                                        WeightPool& weights) override;

  std::string device() const override { return inner_.device(); }
  std::string target() const override { return inner_.target(); }
  std::string hardware() const override { return inner_.hardware(); }
  bool uses_host_memory() const override { return inner_.uses_host_memory(); }
  int threads() const override { return inner_.threads(); }
  DataType storage_type(DataType type, bool is_activation) const override {
    return inner_.storage_type(type, is_activation);
  }
  bool handles(const Node& node) const override { return inner_.handles(node); }
  bool has_tactics_for(std::type_index key) const override { return inner_.has_tactics_for(key); }
  bool repacks_input(const ConvDesc& conv, const Origin& origin) const override {
    return inner_.repacks_input(conv, origin);
  }
  bool runs_in_8_bits(const ConvDesc& conv, DataType input) const override {
    return inner_.runs_in_8_bits(conv, input);
  }
  bool overlaps_steps() const override { return uses_host_memory() || inner_.overlaps_steps(); }
  Ints typical_batches() const override { return inner_.typical_batches(); }
  std::vector<Tactic> tactics(const Step& step, const SymbolValues& symbols) const override {
    return inner_.tactics(step, symbols);
  }
  CodeStore compile(std::span<const KernelRequest> requests,
                    const ProgressHandler& progress) override {
    return inner_.compile(requests, progress);
  }
  void add_code(const CodeStore& code) override { inner_.add_code(code); }
  double measure(const Kernel& kernel, Binding binding, size_t model_weight_bytes) override {
    return inner_.measure(kernel, binding, model_weight_bytes);
  }
  std::unique_ptr<Queue> create_queue() override { return inner_.create_queue(); }
  void check_device_address(const void* address, size_t bytes) const override {
    inner_.check_device_address(address, bytes);
  }

 private:
  Backend& inner_;
  std::unique_ptr<Queue> queue_;
  bool has_guards_;
  std::shared_ptr<std::vector<Launch>> group_;
  /// With the size of what lies between the guards.
  std::vector<std::pair<Memory, size_t>> blocks_;
  std::vector<Memory> bare_blocks_;
};

}  // namespace ingot::test
