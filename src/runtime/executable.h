#pragma once

#include "import/importer.h"
#include "plan/plan.h"

namespace ingot {

/// A schedule made ready to run: its kernels exist, and its constants are on the device. All
/// contexts of an engine share it, and none changes it.
class Executable {
 public:
  /// Steps between two points where the host must read a result to learn sizes.
  struct Segment {
    int begin;
    int end;
    /// How many symbols have values while it runs.
    int symbol_count;
    /// Those that can be checked once its symbols have values.
    std::vector<std::pair<const Node*, const Requirement*>> requirements;
    /// The scratch buffers that its steps write first, and the derived ones that they read first.
    std::vector<int> buffers;
  };

  struct Variant {
    int64_t problem_size;
    std::string tactic;
    std::shared_ptr<Kernel> kernel;
  };

  struct Uses {
    int first = -1;
    int last = -1;
  };

  using PackingHandler = std::function<void(std::string_view source)>;

  /// `lowered` refers to `source`. Afterwards nothing refers to the memory of the graph's
  /// constants. `on_packed` is told of each step or constant that has reached the device, with the
  /// constant's bytes or the step's weights, if any.
  Executable(
      Graph source, Schedule lowered, std::vector<SymbolRange> symbol_ranges, const Plan& plan,
      std::shared_ptr<Backend> device, const PackingHandler& on_packed = [](std::string_view) {});

  /// The variant that was tuned for the nearest size.
  const Variant& variant_for(int step, const SymbolValues& symbols) const;

  std::shared_ptr<Backend> backend;
  Graph graph;
  Schedule schedule;
  std::vector<SymbolRange> ranges;
  std::vector<Segment> segments;
  /// By buffer. The outputs count as used by a step behind the last.
  std::vector<Uses> uses;
  std::vector<Memory> constants;

 private:
  void find_uses();
  void find_segments();
  void create_kernels(const Plan& plan, const PackingHandler& on_packed);
  void upload_constants(const PackingHandler& on_packed);
  void release_graph_constants();

  std::vector<std::vector<Variant>> variants_;
};

/// Whether the plan has, for each step, tactics that the back end offers.
bool plan_fits(const Plan& plan, const Schedule& schedule, const Backend& backend,
               const SymbolValues& symbols);

}  // namespace ingot
