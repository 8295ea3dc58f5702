// A mixture of experts' linear layers. Each expert that was chosen has its rows gathered, and runs
// the kernel of an ordinary linear layer on them.
#include "plan/steps/expert_matmul.h"

#include <algorithm>
#include <numeric>

#include "cpu/device/queue.h"
#include "cpu/tactics.h"

namespace ingot::cpu {
namespace {

/// An expert's rows run in pieces of at most this many.
constexpr int64_t most_rows = 192;

struct Experts : StepContext {
  explicit Experts(const StepContext& context) : StepContext(context) {
    const SymbolValues typical_rows{8};
    for (const auto& expert : step.get<ExpertMatMulDesc>().experts) {
      const StepContext own{context, expert->step()};
      const TacticFamily& family = family_of(own);
      WeightPool pool;
      layers.push_back(family.make(own, family.tactics(own, typical_rows).front().name, pool));
    }
    for (int64_t rows = 1; rows <= most_rows; ++rows) {
      workspace_bytes = std::max(workspace_bytes, layers.front()->workspace_bytes({rows}));
      worker_bytes = std::max(worker_bytes, layers.front()->worker_bytes({rows}));
    }
  }

  std::vector<std::shared_ptr<const Kernel>> layers;
  size_t workspace_bytes = 0;
  size_t worker_bytes = 0;
};

class ExpertMatMulRun {
 public:
  using Fixed = Experts;

  ExpertMatMulRun(const Fixed& fixed, const SymbolValues& symbols)
      : fixed_(fixed),
        depth_(fixed.step.inputs[0].shape.back().evaluate(symbols)),
        columns_(fixed.step.outputs[0].shape.back().evaluate(symbols)),
        choices_count_(product(fixed.step.inputs[1].shape).evaluate(symbols)),
        choices_per_row_(fixed.step.inputs[0].shape[1] == 1
                             ? fixed.step.inputs[1].shape[1].evaluate(symbols)
                             : 1),
        order_(workspace.add<int64_t>(choices_count_)),
        rows_(workspace.add(std::min(choices_count_, most_rows) * depth_)),
        results_(workspace.add(std::min(choices_count_, most_rows) * columns_)),
        inner_workspace_(workspace.add<char>(static_cast<int64_t>(fixed.workspace_bytes))) {
    // The experts have it all, as nothing else here is for each worker.
    workspace.add<char>(static_cast<int64_t>(fixed.worker_bytes), fixed.pool.size());
  }

  void bind(const Binding& binding) {
    input_ = static_cast<const float*>(binding.inputs[0]);
    choices_ = static_cast<const int64_t*>(binding.inputs[1]);
    output_ = static_cast<float*>(binding.outputs[0]);
    memory_ = Workspace::of(binding);
    queue_ = &static_cast<ImmediateQueue&>(binding.queue);
    step_number_ = binding.step_number;
  }

  void operator()() const {
    std::span<int64_t> rest(order_.in(memory_), choices_count_);
    std::iota(rest.begin(), rest.end(), 0);
    const auto expert_of = [&](int64_t choice) { return choices_[choice]; };
    std::ranges::stable_sort(rest, {}, expert_of);
    while (!rest.empty()) {
      const int64_t expert = expert_of(rest.front());
      const int64_t count = std::ranges::upper_bound(rest, expert, {}, expert_of) - rest.begin();
      const std::span<int64_t> piece = rest.first(std::min(count, most_rows));
      if (expert < 0 || expert >= std::ssize(fixed_.layers)) {
        return queue_->report_bad_index(step_number_, {expert, std::ssize(fixed_.layers)});
      }
      run_expert(*fixed_.layers[expert], piece);
      rest = rest.subspan(piece.size());
    }
  }

  WorkspaceLayout workspace;

 private:
  void run_expert(const Kernel& kernel, std::span<const int64_t> piece) const {
    float* rows = rows_.in(memory_);
    float* results = results_.in(memory_);
    for_each_range(fixed_.pool, std::ssize(piece), depth_, [&](Range range, int /*worker*/) {
      for (int64_t i = range.begin; i < range.end; ++i) {
        std::copy_n(input_ + piece[i] / choices_per_row_ * depth_, depth_, rows + i * depth_);
      }
    });
    const SymbolValues symbols{std::ssize(piece)};
    kernel.bind({.symbols = symbols,
                 .queue = *queue_,
                 .step_number = step_number_,
                 .inputs = {rows},
                 .outputs = {results},
                 .workspace = inner_workspace_.in(memory_),
                 .worker_memory = memory_.workers,
                 .weights = kernel.weights.memory.get()})();
    for_each_range(fixed_.pool, std::ssize(piece), columns_, [&](Range range, int /*worker*/) {
      for (int64_t i = range.begin; i < range.end; ++i) {
        std::copy_n(results + i * columns_, columns_, output_ + piece[i] * columns_);
      }
    });
  }

  const Fixed& fixed_;
  int64_t depth_;
  int64_t columns_;
  int64_t choices_count_;
  int64_t choices_per_row_;
  Region<int64_t> order_;
  Region<float> rows_;
  Region<float> results_;
  Region<char> inner_workspace_;
  const float* input_ = nullptr;
  const int64_t* choices_ = nullptr;
  float* output_ = nullptr;
  Workspace memory_;
  ImmediateQueue* queue_ = nullptr;
  int step_number_ = 0;
};

std::unique_ptr<Kernel> make_expert_matmul(const StepContext& context) {
  return std::make_unique<KernelOf<ExpertMatMulRun>>(Experts(context));
}

const Registered<TacticFamily> expert_matmul_tactics{
    kernel_for<ExpertMatMulDesc>(make_expert_matmul)};

}  // namespace
}  // namespace ingot::cpu
