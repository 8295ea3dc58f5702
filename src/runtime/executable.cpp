#include "runtime/executable.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "core/hash.h"
#include "ops/control/control.h"
#include "plan/lower/calls.h"
#include "plan/lower/fusion.h"
#include "plan/steps/block_matmul.h"
#include "plan/steps/conv.h"
#include "plan/steps/fused.h"
#include "plan/steps/host.h"
#include "runtime/host_steps.h"

namespace ingot {
namespace {

bool offers(const std::vector<Tactic>& tactics, const std::string& name) {
  return std::ranges::count(tactics, name, &Tactic::name) > 0;
}

/// The `BlockQuantizedMatMul` whose weights the step packs, if any.
const Node* block_layer_of(const Step& step) {
  if (const auto* block = step.as<BlockMatMulDesc>()) return block->node;
  return step.as<ConvDesc>() != nullptr ? step.conv().block_weights : nullptr;
}

int symbols_needed(const Requirement& requirement) {
  int needed = std::max(requirement.left.symbols_needed(), requirement.right.symbols_needed());
  for (const Shape& shape : requirement.shapes) {
    needed = std::max(needed, symbols_needed(shape));
  }
  return needed;
}

}  // namespace

bool plan_fits(const Plan& plan, const Schedule& schedule, const Backend& backend,
               const SymbolValues& symbols) {
  const std::vector<SizedStep> steps = sized_steps(schedule, {symbols});
  if (plan.build_id != build_id() || plan.target != backend.target() ||
      plan.choices.size() != steps.size()) {
    return false;
  }
  for (size_t i = 0; i < steps.size(); ++i) {
    if (steps[i].step->is_on_host()) continue;
    const std::vector<Tactic> tactics = backend.tactics(*steps[i].step, steps[i].points->front());
    const auto is_usable = [&](const Choice& choice) {
      return offers(tactics, choice.tactic) || offers(tactics, choice.fallback);
    };
    if (plan.choices[i].empty() || !std::ranges::all_of(plan.choices[i], is_usable)) return false;
  }
  return true;
}

Executable::Executable(Graph source, Schedule lowered, std::vector<SymbolRange> symbol_ranges,
                       const Plan& plan, std::shared_ptr<Backend> device,
                       const PackingHandler& on_packed)
    : Executable(std::move(device), std::move(source), std::move(lowered)) {
  ranges = std::move(symbol_ranges);
  backend->add_code(plan.code);
  prepare(plan, find_unused_steps(schedule, plan), 0, on_packed);
  backend->end_build();
}

Executable::Executable(std::shared_ptr<Backend> device, Graph source, Schedule lowered)
    : backend(std::move(device)), graph(std::move(source)), schedule(std::move(lowered)) {}

int Executable::prepare(const Plan& plan, const std::vector<bool>& unused_steps, int first,
                        const PackingHandler& on_packed) {
  first_step = first;
  is_unused_.assign(unused_steps.begin() + first,
                    unused_steps.begin() + first + std::ssize(schedule.steps));
  find_uses();
  find_segments();
  if (!backend->uses_host_memory()) input_norms = find_input_norms(schedule);
  create_kernels(plan, on_packed);
  upload_constants(on_packed);
  release_graph_constants();
  int next = first + static_cast<int>(schedule.steps.size());
  for (Graph* body : called_graphs(schedule)) {
    Schedule& lowered = schedule.bodies[bodies.size()];
    bodies.emplace_back(new Executable(backend, std::move(*body), std::move(lowered)));
    next = bodies.back()->prepare(plan, unused_steps, next, on_packed);
  }
  return next;
}

const Step& Executable::step_numbered(int number) const {
  for (const auto& body : std::views::reverse(bodies)) {
    if (number >= body->first_step) return body->step_numbered(number);
  }
  return schedule.steps.at(number - first_step);
}

void Executable::note_uses(const std::vector<Operand>& operands, int time,
                           std::vector<Uses>& uses) {
  for (const Operand& operand : operands) {
    Uses& use = uses[operand.buffer];
    if (use.first < 0) use.first = time;
    use.last = time;
  }
}

void Executable::find_uses() {
  uses.resize(schedule.buffers.size());
  int number = 0;
  for (const Step& step : schedule.steps) {
    note_uses(step.inputs, number, uses);
    note_uses(step.outputs, number++, uses);
  }
  note_uses(schedule.outputs, number, uses);
}

void Executable::find_segments() {
  segments.push_back({0, 0, graph.input_symbol_count()});
  std::vector<size_t> segment_of_step;
  for (const Step& step : schedule.steps) {
    segment_of_step.push_back(segments.size() - 1);
    const int next = ++segments.back().end;
    const auto* readback = step.as<ShapeReadbackDesc>();
    const auto* call = step.as<CallDesc>();
    if (readback == nullptr && call == nullptr) continue;
    int symbol_count = segments.back().symbol_count;
    for (const Value* output : (call != nullptr ? call->node : readback->node)->outputs) {
      symbol_count = std::max(symbol_count, symbols_needed(output->shape));
    }
    segments.push_back({next, next, symbol_count});
  }
  segment_of_step.push_back(segments.size() - 1);

  for (int buffer = 0; buffer < std::ssize(uses); ++buffer) {
    const Buffer::Kind kind = schedule.buffers[buffer].kind;
    if (uses[buffer].first >= 0 &&
        (kind == Buffer::Kind::scratch || kind == Buffer::Kind::shape_only)) {
      segments[segment_of_step[uses[buffer].first]].buffers.push_back(buffer);
    }
  }
  for (const Node& node : graph.nodes()) {
    for (const Requirement& requirement : node.requirements) {
      const auto segment = std::ranges::lower_bound(segments, symbols_needed(requirement), {},
                                                    &Segment::symbol_count);
      segment->requirements.emplace_back(&node, &requirement);
    }
  }
}

void Executable::create_kernels(const Plan& plan, const PackingHandler& on_packed) {
  const SymbolValues any_sizes(graph.symbols().size(), 1);
  std::vector<KernelRequest> requests;
  variants_.resize(schedule.steps.size());
  bool lacks_library = false;
  for (size_t i = 0; i < variants_.size(); ++i) {
    const Step& step = schedule.steps[i];
    if (step.is_on_host()) {
      variants_[i].push_back({0, "host", make_host_kernel(step, *backend)});
      continue;
    }
    for (const Choice& choice : plan.choices[first_step + i]) {
      const bool falls_back =
          !choice.fallback.empty() && !offers(backend->tactics(step, any_sizes), choice.tactic);
      lacks_library = lacks_library || falls_back;
      variants_[i].push_back({choice.problem_size, falls_back ? choice.fallback : choice.tactic});
      if (!is_unused_[i]) requests.push_back({&step, variants_[i].back().tactic});
    }
  }
  if (lacks_library) {
    log(LogLevel::info,
        "a library that this engine was tuned with is absent or of another "
        "version, so Ingot's own kernels take its steps");
  }
  backend->compile(requests, {});
  for (size_t i = 0; i < variants_.size(); ++i) {
    // A fused step needs its links' weights before they are released.
    if (schedule.steps[i].as<FusedDesc>()) create_variants(i);
  }
  for (size_t i = 0; i < variants_.size(); ++i) {
    create_variants(i);
    release_weights(schedule.steps[i], on_packed);
  }
}

void Executable::create_variants(size_t step) {
  if (is_unused_[step]) return;
  WeightPool weights;
  for (Variant& variant : variants_[step]) {
    if (variant.kernel || variant.tactic == apart_tactic) continue;
    const auto twin = std::ranges::find(variants_[step], variant.tactic, &Variant::tactic);
    variant.kernel = twin->kernel
                         ? twin->kernel
                         : backend->create_kernel(schedule.steps[step], variant.tactic, weights);
  }
}

void Executable::release_weights(const Step& step, const PackingHandler& on_packed) {
  if (const Node* block_layer = block_layer_of(step)) {
    for (const Value* source : std::span(block_layer->inputs).subspan(1)) {
      on_packed(bytes_of(source->constant.value()));
    }
    return;
  }
  const std::span<const Step> layers = layers_of(step);
  if (layers.empty()) on_packed({});
  for (const Step& layer : layers) {
    Value& source = graph.values()[layer.as<ConvDesc>()->weights->id];
    on_packed(bytes_of(source.constant.value()));
    // Weights that were dequantised on load are not backed by the file, so they go at once.
    if (source.has_one_use()) source.constant.reset();
  }
}

void Executable::upload_constants(const PackingHandler& on_packed) {
  const std::unique_ptr<Queue> queue = backend->create_queue();
  constants.resize(schedule.buffers.size());
  for (size_t i = 0; i < constants.size(); ++i) {
    const Buffer& buffer = schedule.buffers[i];
    if (buffer.kind != Buffer::Kind::constant || uses[i].first < 0) continue;
    // In slices, so that a large table is never resident twice.
    constexpr int64_t slice_elements = 1 << 20;
    Tensor source = buffer.value->constant.value();
    const auto width = static_cast<int64_t>(element_bytes(buffer.type));
    const auto source_width = static_cast<int64_t>(element_bytes(source.type()));
    constants[i] = backend->allocate(source.element_count() * width);
    for (int64_t first = 0; first < source.element_count(); first += slice_elements) {
      const int64_t count = std::min(slice_elements, source.element_count() - first);
      const Tensor slice =
          borrowed_tensor(source.type(), {count}, offset_by(source.data(), first * source_width));
      const Tensor content = converted(slice, buffer.type);
      queue->upload(offset_by(constants[i].get(), first * width), content.data(),
                    content.byte_count());
      on_packed(bytes_of(slice));
    }
  }
  queue->wait();
}

void Executable::release_graph_constants() {
  const std::vector<bool> is_shape_only = find_shape_only_values(graph);
  const auto reads_on_host = [&](const Node* node) {
    return is_shape_only[node->output()->id] || !node->size_deciding_inputs.empty() ||
           node->as<Control>();
  };
  for (Value& value : graph.values()) {
    if (!value.constant) continue;
    if (std::ranges::any_of(value.consumers, reads_on_host)) {
      value.constant = value.constant->clone();
    } else {
      value.constant.reset();
    }
  }
}

void Executable::mark_idle_rivals(const Segment& segment, const SymbolValues& symbols,
                                  std::vector<bool>& skipped) const {
  for (int step = segment.begin; step < segment.end; ++step) {
    const auto links = static_cast<int>(count_links(schedule.steps[step]));
    if (links == 0) continue;
    if (variant_for(step, symbols).kernel) {
      std::fill_n(skipped.begin() + step - links, links, true);
    } else {
      skipped[step] = true;
    }
  }
}

int Executable::listed_number(int step) const {
  return static_cast<int>(std::count(is_unused_.begin(), is_unused_.begin() + step, false));
}

const Executable::Variant& Executable::variant_for(int step, const SymbolValues& symbols) const {
  const std::vector<Variant>& variants = variants_[step];
  if (variants.size() == 1) return variants.front();
  const auto size = static_cast<double>(schedule.steps[step].problem_size(symbols));
  return *std::ranges::min_element(variants, {}, [&](const Variant& variant) {
    return std::abs(std::log((size + 1) / (static_cast<double>(variant.problem_size) + 1)));
  });
}

}  // namespace ingot
