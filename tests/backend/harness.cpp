#include "backend/harness.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "backend/guarded_backend.h"
#include "plan/lower/lower.h"
#include "plan/steps/fused.h"
#include "rewrite/rewrite.h"
#include "runtime/context_state.h"
#include "runtime/input_check.h"

namespace ingot::test {
namespace {

std::vector<Draw> write_graph(const Case& source, Graph& graph) {
  Sketch sketch(graph, source.seed());
  graph.add_output("output", source.write(sketch));
  return sketch.draws;
}

Tensor reference_output(const Graph& graph, const Example& example) {
  std::vector<Tensor> values(graph.values().size());
  for (const Value& value : graph.values()) {
    if (value.constant) values[value.id] = *value.constant;
    if (value.sizes) values[value.id] = evaluate_sizes(value, example.sizes);
  }
  for (const Value* input : graph.inputs()) values[input->id] = example.inputs.at(input->name);
  for (const Node& node : graph.nodes()) {
    if (is_present(values[node.output()->id])) continue;
    std::vector<Tensor> inputs;
    for (const Value* input : node.inputs)
      inputs.push_back(input != nullptr ? values[input->id] : Tensor());
    const InputInfos infos(inputs);
    Inference inference(infos, node.outputs.size(), {});
    node.op->infer(inference);
    std::vector<Tensor> outputs;
    for (const ValueInfo& output : inference.outputs)
      outputs.emplace_back(output.type, evaluate(output.shape));
    node.op->reference(inputs, outputs);
    for (size_t i = 0; i < outputs.size(); ++i) values[node.outputs[i]->id] = outputs[i];
  }
  return values[graph.outputs().front().value->id];
}

/// Relative to an element's size plus the typical size: a sum's error does not shrink with the sum.
double tolerance_for(DataType type) {
  switch (type) {
    case DataType::bfloat16: return 2e-2;
    case DataType::float16: return 4e-3;
    default: return 2e-5;
  }
}

double typical_size(const Tensor& tensor) {
  double sum = 0;
  double count = 0;
  for (int64_t i = 0; i < tensor.element_count(); ++i) {
    const double value = real_at(tensor, i);
    if (!std::isfinite(value)) continue;
    sum += value * value;
    ++count;
  }
  return count > 0 ? std::sqrt(sum / count) : 0;
}

std::shared_ptr<Executable> executable_of(LoweredCase&& lowered,
                                          const std::vector<std::string>& tactics,
                                          std::shared_ptr<Backend> backend) {
  Plan plan;
  for (const std::string& tactic : tactics) plan.choices.push_back({{.tactic = tactic}});
  const std::vector<SymbolRange> ranges(lowered.graph.symbols().size());
  return std::make_shared<Executable>(std::move(lowered.graph), std::move(lowered.schedule), ranges,
                                      plan, std::move(backend));
}

Inputs inputs_of(const Example& example) {
  Inputs inputs;
  for (const auto& [name, tensor] : example.inputs) inputs[name] = tensor.view();
  return inputs;
}

/// Only buffers whose size depends on data are left to the arena.
Tensor run_apart(const Executable& executable, Queue& queue, const Example& example) {
  SymbolValues symbols;
  check_inputs(executable, inputs_of(example), symbols);
  std::vector<void*> addresses;
  for (const Memory& constant : executable.constants) addresses.push_back(constant.get());
  const std::vector<Value*>& inputs = executable.graph.inputs();
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Tensor& input = example.inputs.at(inputs[i]->name);
    addresses[i] = executable.backend->allocate(input.byte_count()).get();
    queue.upload(addresses[i], input.data(), input.byte_count());
  }
  for (const int number : executable.segments.front().buffers) {
    const Buffer& buffer = executable.schedule.buffers[number];
    if (buffer.kind != Buffer::Kind::scratch) continue;
    const size_t bytes = buffer.elements.evaluate(symbols) * element_bytes(buffer.type);
    addresses[number] = executable.backend->allocate(bytes).get();
  }
  const RunResources site{executable, queue};
  GraphRun run(executable, site);
  const BoundSegment& last = run.run(symbols, addresses);
  site.synchronize();
  const Operand& output = executable.schedule.outputs.front();
  Tensor result(output.type, evaluate(output.shape, symbols));
  queue.download(result.data(), last.address_of(output), result.byte_count());
  return result;
}

}  // namespace

LoweredCase::LoweredCase(const Case& source, const Backend& backend) {
  write_graph(source, graph);
  lower_weight_precision(graph, backend.uses_host_memory()
                                    ? backend.coarsest_type()
                                    : backend.storage_type(DataType::float32, true));
  graph = prepared_for_lowering(std::move(graph), backend);
  schedule = lower(graph, backend);
  SymbolValues sizes = source.sizes.front();
  sizes.resize(graph.symbols().size(), 1);  // Those that depend on data.
  for (const Step& step : schedule.steps) {
    tactics.push_back(step.is_on_host() ? std::vector<Tactic>() : backend.tactics(step, sizes));
  }
}

std::vector<std::string> LoweredCase::first_tactics() const {
  std::vector<std::string> names;
  for (const std::vector<Tactic>& offered : tactics) {
    // Fused steps start out apart, so that their links' tactics are tried too.
    auto own = std::ranges::find(offered, apart_tactic, &Tactic::name);
    if (own == offered.end()) own = std::ranges::find(offered, false, &Tactic::is_vendor);
    names.push_back(own == offered.end() ? "" : own->name);
  }
  return names;
}

const std::vector<Example>& examples_of(const Case& source) {
  static std::map<std::string, std::vector<Example>> known;
  if (const auto found = known.find(source.name); found != known.end()) return found->second;
  Graph graph;
  const std::vector<Draw> draws = write_graph(source, graph);
  std::mt19937 generator(source.seed() + 1);
  std::vector<Example> examples;
  for (const SymbolValues& sizes : source.sizes) {
    Example& example = examples.emplace_back(Example{sizes});
    for (size_t i = 0; i < draws.size(); ++i) {
      const Value& input = *graph.inputs()[i];
      example.inputs[input.name] =
          random_tensor(input.type, evaluate(input.shape, sizes), draws[i], generator);
    }
    example.expected = reference_output(graph, example);
  }
  return known[source.name] = std::move(examples);
}

std::vector<Tensor> run_case(const Case& source, Backend& backend,
                             const std::vector<std::string>& tactics, std::string& declined) {
  const auto guarded = std::make_shared<GuardedBackend>(backend, true);
  Context context(std::make_unique<Context::State>(
      executable_of(LoweredCase(source, backend), tactics, guarded)));
  std::vector<Tensor> results;
  for (const Example& example : examples_of(source)) {
    try {
      results.push_back(context.run(inputs_of(example)).at("output"));
    } catch (const Declined& reason) {
      declined = reason.what();
      results.emplace_back();
    }
    if (!guarded->is_intact()) fail("guard bytes were overwritten at sizes {}", example.sizes);
  }
  return results;
}

std::vector<Tensor> run_case_apart(const Case& source, Backend& backend,
                                   const std::vector<std::string>& tactics) {
  // This back end keeps all that it allocates.
  const auto executable = executable_of(LoweredCase(source, backend), tactics,
                                        std::make_shared<GuardedBackend>(backend, false));
  const std::unique_ptr<Queue> queue = backend.create_queue();
  std::vector<Tensor> results;
  for (const Example& example : examples_of(source)) {
    results.push_back(run_apart(*executable, *queue, example));
  }
  return results;
}

std::string difference(const Tensor& actual, const Tensor& expected, DataType precision) {
  if (actual.type() != expected.type() || actual.shape() != expected.shape()) {
    return text("the result is {} {}, not {} {}", actual.type(), actual.shape(), expected.type(),
                expected.shape());
  }
  const double tolerance = std::max(tolerance_for(precision), tolerance_for(expected.type()));
  const double typical = typical_size(expected);
  for (int64_t i = 0; i < expected.element_count(); ++i) {
    const double got = real_at(actual, i);
    const double wanted = real_at(expected, i);
    bool agrees = got == wanted || (std::isnan(got) && std::isnan(wanted));
    if (!is_floating(expected.type())) {
      agrees = integer_at(actual, i) == integer_at(expected, i);
    } else if (std::isfinite(wanted)) {
      agrees = std::abs(got - wanted) <= tolerance * (std::abs(wanted) + typical);
    }
    if (!agrees) return text("element {} of {} is {}, not {}", i, expected.shape(), got, wanted);
  }
  return {};
}

}  // namespace ingot::test
