// The part of an engine that runs: its steps, kernels and constants.
#pragma once

#include "graph/model.h"
#include "plan/steps/input_norm.h"
#include "plan/tune/plan.h"

namespace ingot {

/// A schedule made ready to run: its kernels exist, and its constants are on the device. All
/// contexts of an engine share it, and none changes it.
class Executable {
 public:
  /// Steps between two points where the host must read a result to learn sizes, or call a body.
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

  /// `uses` is by buffer, and times must not decrease.
  static void note_uses(const std::vector<Operand>& operands, int time, std::vector<Uses>& uses);

  using PackingHandler = std::function<void(std::string_view source)>;

  /// `lowered` refers to `source`. Afterwards nothing refers to the memory of the graph's
  /// constants. `on_packed` is told of each step or constant that has reached the device, with the
  /// constant's bytes or the step's weights, if any.
  Executable(
      Graph source, Schedule lowered, std::vector<SymbolRange> symbol_ranges, const Plan& plan,
      std::shared_ptr<Backend> device, const PackingHandler& on_packed = [](std::string_view) {});

  /// The variant that was tuned for the nearest size.
  const Variant& variant_for(int step, const SymbolValues& symbols) const;
  /// Marks either each fused step of the segment or its links: whichever lost at these sizes.
  void mark_idle_rivals(const Segment& segment, const SymbolValues& symbols,
                        std::vector<bool>& skipped) const;
  /// The step's place in the engine's description, which leaves out those that never run.
  int listed_number(int step) const;

  /// One of its own steps or of its bodies', by its number in the plan.
  const Step& step_numbered(int number) const;

  std::shared_ptr<Backend> backend;
  Graph graph;
  Schedule schedule;
  std::vector<SymbolRange> ranges;
  /// The model's initializers, which an error names if one is given as an input.
  std::vector<std::string> initializer_names;
  /// See `BuildOptions::states`.
  std::map<std::string, std::string> states;
  std::vector<Segment> segments;
  /// By buffer. The outputs count as used by a step behind the last.
  std::vector<Uses> uses;
  std::vector<Memory> constants;
  std::vector<InputNorm> input_norms;
  mutable std::atomic<bool> has_warned_of_overflow = false;
  /// They have taken over the graphs and schedules that its steps call.
  std::vector<std::unique_ptr<Executable>> bodies;
  /// The plan's number for its first step.
  int first_step = 0;

 private:
  Executable(std::shared_ptr<Backend> device, Graph source, Schedule lowered);

  /// Returns the number of the step that follows its own and its bodies'.
  int prepare(const Plan& plan, const std::vector<bool>& unused_steps, int first,
              const PackingHandler& on_packed);
  void find_uses();
  void find_segments();
  void create_kernels(const Plan& plan, const PackingHandler& on_packed);
  void create_variants(size_t step);
  void release_weights(const Step& step, const PackingHandler& on_packed);
  void upload_constants(const PackingHandler& on_packed);
  void release_graph_constants();

  std::vector<std::vector<Variant>> variants_;
  /// By step; see `find_unused_steps`.
  std::vector<bool> is_unused_;
};

/// Whether the plan has, for each step, tactics that the back end offers.
bool plan_fits(const Plan& plan, const Schedule& schedule, const Backend& backend,
               const SymbolValues& symbols);

}  // namespace ingot
