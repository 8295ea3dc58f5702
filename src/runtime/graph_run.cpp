#include "runtime/graph_run.h"

#include "ops/control/control.h"
#include "ops/node_builder.h"
#include "plan/steps/exact_elementwise.h"
#include "plan/steps/host.h"
#include "plan/steps/recurrent.h"
#include "runtime/calls.h"
#include "runtime/host_steps.h"

namespace ingot {

void RunResources::synchronize() const {
  const std::optional<StepFault> fault = queue.wait();
  warn_of_overflow();
  if (!fault) return;
  const Step& step = root.step_numbered(fault->step_number);
  const std::vector<Origin>& origins = step.origins;
  if (step.as<ExactElementwiseDesc>()) fail("{}: integer division by zero", origins.front());
  const auto [index, size] = fault->cause;
  if (step.as<RecurrentDesc>()) {
    fail("{}: a sequence length of {} is out of range for {} steps", origins.front(), index, size);
  }
  std::vector<std::string> suspects;
  for (const Origin& origin : origins) {
    if (origin.op_type.starts_with("Gather") || origin.op_type.find("Scatter") != std::string::npos)
      suspects.push_back(to_string(origin));
  }
  if (suspects.empty()) suspects.push_back(to_string(origins.front()));
  fail("{}: an index is out of range: it is {}, but the axis has size {}", join(suspects, " or "),
       index, size);
}

void RunResources::warn_of_overflow() const {
  const std::optional<int> number = queue.overflowing_step();
  if (!number || root.has_warned_of_overflow.exchange(true)) return;
  const std::vector<Origin>& origins = root.step_numbered(*number).origins;
  std::vector<std::string> names;
  for (const Origin& origin : origins) names.push_back(in_quotes(origin.name));
  log(LogLevel::warning,
      "{}: a result overflowed FP16, so the outputs may be wrong. Build with such inputs as "
      "calibration_data, or with layer_precisions set to fp32 for {}, or with the precision bf16",
      origins.front(), join(names, " and "));
}

void RunResources::pause() const {
  void* stream = queue.current_stream();
  synchronize();
  if (!root.backend->uses_host_memory()) queue.use_stream(stream);
}

GraphRun::GraphRun(const Executable& executable, RunResources resources,
                   const std::vector<bool>& skipped)
    : executable_(executable), resources_(resources) {
  std::span bodies = executable.bodies;
  for (const Executable::Segment& segment : executable.segments) {
    segments_.emplace_back(executable, segment, resources.queue, skipped);
    if (segment.begin == 0) continue;
    const Step& step = executable.schedule.steps[segment.begin - 1];
    calls_.push_back(step.as<CallDesc>() ? make_call(step, bodies, resources) : nullptr);
  }
}

GraphRun::~GraphRun() = default;

const BoundSegment& GraphRun::run(SymbolValues& symbols, const std::vector<void*>& addresses,
                                  const CallerCopies& copies, StepTimes* times) {
  const BoundSegment* bound = nullptr;
  for (size_t i = 0; i < segments_.size(); ++i) {
    const std::vector<void*>& inherited = i == 0 ? addresses : cross(i - 1, *bound, symbols, times);
    resources_.queue.stop_if_cancelled();
    bound = &segments_[i].bind(symbols, inherited);
    Frame frame;
    if (i == 0) frame.before = copies.inputs;
    if (i + 1 == segments_.size() && copies.outputs) frame.after = copies.outputs(*bound);
    if (times == nullptr) {
      bound->launch(frame);
      continue;
    }
    resources_.queue.copy_each(frame.before);
    const std::vector<double> each = resources_.queue.milliseconds_of_each(bound->launches);
    for (size_t k = 0; k < each.size(); ++k) (*times)[bound->steps[k].number].push_back(each[k]);
    resources_.queue.copy_each(frame.after);
  }
  return *bound;  // NOLINT(clang-analyzer-core.uninitialized.UndefReturn): there is always one.
}

const std::vector<void*>& GraphRun::cross(size_t segment, const BoundSegment& bound,
                                          SymbolValues& symbols, StepTimes* times) {
  const int number = executable_.segments[segment].end - 1;
  const Step& step = executable_.schedule.steps[number];
  Call* call = calls_[segment].get();
  if (call == nullptr) {
    std::vector<void*> inputs;
    for (const Operand& input : step.inputs) inputs.push_back(bound.address_of(input));
    resources_.pause();
    read_back_sizes(step, inputs, resources_.queue, symbols);
    return bound.addresses;
  }
  const auto& desc = step.get<CallDesc>();
  with_results_ = bound.addresses;
  at_node(desc.node->origin, [&] {
    if (times == nullptr) {
      call->run(bound);
    } else {
      (*times)[number].push_back(resources_.queue.milliseconds_of([&] { call->run(bound); }));
    }
    for (size_t i = 0; i < desc.results.size(); ++i) {
      learn_symbols(*desc.node->outputs[i], call->results[i].shape, symbols);
      with_results_[desc.results[i].buffer] = call->results[i].address;
    }
  });
  return with_results_;
}

}  // namespace ingot
