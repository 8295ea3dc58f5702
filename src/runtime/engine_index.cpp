// An engine file's index, as a protocol buffer. Field numbers are never reused.
#include <protozero/pbf_writer.hpp>
#include <ranges>

#include "onnx/wire.h"
#include "runtime/engine_file.h"

namespace ingot {
namespace {

using Writer = protozero::pbf_writer;

// clang-format off
namespace index_field {
enum : uint32_t {
  graph = 1, precision = 2, device_kind = 3, range = 4, plan = 5, description = 6, quantization = 7,
  graph_build_id = 8, disabled_rewrite = 9, forbids_winograd = 10, initializer_name = 11,
  metadata = 12, state = 13, io_format = 14
};
}
namespace range_field { enum : uint32_t { min = 1, opt = 2, max = 3, broadcast_axes = 4 }; }
namespace plan_field {
enum : uint32_t { build_id = 1, target = 2, step = 3, code = 4, warning = 5, vendor_tactics = 6 };
}
namespace step_field { enum : uint32_t { number = 1, choice = 2, node = 3, kind = 4, summary = 5 }; }
namespace choice_field { enum : uint32_t { problem_size = 1, tactic = 2, fallback = 3 }; }
namespace named_field { enum : uint32_t { name = 1, bytes = 2 }; }
// clang-format on

using NamedBytes = std::map<std::string, std::string>;

void encode_named(const NamedBytes& entries, uint32_t number, Writer& writer) {
  for (const auto& [name, bytes] : entries) {
    Writer entry(writer, number);
    entry.add_string(named_field::name, name);
    entry.add_bytes(named_field::bytes, bytes);
  }
}

void decode_named(std::string_view message, NamedBytes& entries) {
  std::string name;
  for_each_field(message, [&](WireField& field) {
    if (field.number() == named_field::name) name = field.string();
    if (field.number() == named_field::bytes) entries[name] = field.string();
  });
}

void encode_plan(const Plan& plan, Writer& writer) {
  writer.add_string(plan_field::build_id, plan.build_id);
  writer.add_string(plan_field::target, plan.target);
  for (size_t number = 0; number < plan.choices.size(); ++number) {
    Writer step(writer, plan_field::step);
    // Keeps a step without choices from being dropped.
    step.add_uint64(step_field::number, number);
    if (plan.has_identities()) {
      step.add_string(step_field::node, plan.steps[number].node);
      step.add_string(step_field::kind, plan.steps[number].kind);
      step.add_string(step_field::summary, plan.steps[number].summary);
    }
    for (const Choice& choice : plan.choices[number]) {
      Writer entry(step, step_field::choice);
      entry.add_int64(choice_field::problem_size, choice.problem_size);
      entry.add_string(choice_field::tactic, choice.tactic);
      entry.add_string(choice_field::fallback, choice.fallback);
    }
  }
  encode_named(plan.code, plan_field::code, writer);
  for (const std::string& warning : plan.warnings) writer.add_string(plan_field::warning, warning);
  writer.add_string(plan_field::vendor_tactics, plan.vendor_tactics);
}

void decode_step(std::string_view message, Plan& plan) {
  std::vector<Choice>& choices = plan.choices.emplace_back();
  StepIdentity identity;
  for_each_field(message, [&](WireField& entry) {
    if (entry.number() == step_field::node) identity.node = entry.string();
    if (entry.number() == step_field::kind) identity.kind = entry.string();
    if (entry.number() == step_field::summary) identity.summary = entry.string();
    if (entry.number() != step_field::choice) return;
    Choice& choice = choices.emplace_back();
    for_each_field(entry.bytes(), [&](WireField& field) {
      if (field.number() == choice_field::problem_size) choice.problem_size = field.integer();
      if (field.number() == choice_field::tactic) choice.tactic = field.string();
      if (field.number() == choice_field::fallback) choice.fallback = field.string();
    });
  });
  if (!identity.kind.empty()) plan.steps.push_back(std::move(identity));
}

Plan decode_plan(std::string_view message) {
  Plan plan;
  for_each_field(message, [&](WireField& entry) {
    if (entry.number() == plan_field::build_id) plan.build_id = entry.string();
    if (entry.number() == plan_field::target) plan.target = entry.string();
    if (entry.number() == plan_field::step) decode_step(entry.bytes(), plan);
    if (entry.number() == plan_field::warning) plan.warnings.push_back(entry.string());
    if (entry.number() == plan_field::vendor_tactics) plan.vendor_tactics = entry.string();
    if (entry.number() == plan_field::code) decode_named(entry.bytes(), plan.code);
  });
  return plan;
}

SymbolRange decode_range(std::string_view message) {
  SymbolRange range;
  for_each_field(message, [&](WireField& field) {
    if (field.number() == range_field::min) range.min = field.integer();
    if (field.number() == range_field::opt) range.opt = field.integer();
    if (field.number() == range_field::max) range.max = field.integer();
    if (field.number() != range_field::broadcast_axes) return;
    Ints& axes = range.broadcast_axes.emplace_back();
    for_each_field(field.bytes(), [&](WireField& axis) { axes.push_back(axis.integer()); });
  });
  if (range.min < 0 || range.min > range.max) fail("a range of sizes is empty");
  return range;
}

}  // namespace

bool has_vendor_tactics(const EngineIndex& index) {
  for (const Plan& plan : index.plans) {
    for (const Choice& choice : plan.choices | std::views::join) {
      if (!choice.fallback.empty()) return true;
    }
  }
  return false;
}

std::string encode_index(const EngineIndex& index) {
  std::string bytes;
  Writer writer(bytes);
  writer.add_bytes(index_field::graph, index.graph);
  writer.add_string(index_field::precision, to_string(index.settings.precision));
  writer.add_string(index_field::device_kind, index.settings.device_kind);
  for (const SymbolRange& range : index.settings.ranges) {
    Writer entry(writer, index_field::range);
    entry.add_int64(range_field::min, range.min);
    entry.add_int64(range_field::opt, range.opt);
    entry.add_int64(range_field::max, range.max);
    for (const Ints& axes : range.broadcast_axes) {
      Writer set(entry, range_field::broadcast_axes);
      for (const int64_t axis : axes) set.add_int64(1, axis);
    }
  }
  if (!index.settings.quantization.empty()) {
    writer.add_string(index_field::quantization, index.settings.quantization);
  }
  writer.add_string(index_field::graph_build_id, index.settings.graph_build_id);
  for (const std::string& name : index.settings.disabled_rewrites) {
    writer.add_string(index_field::disabled_rewrite, name);
  }
  if (!index.settings.allows_winograd) writer.add_bool(index_field::forbids_winograd, true);
  for (const std::string& name : index.settings.initializer_names) {
    writer.add_string(index_field::initializer_name, name);
  }
  encode_named(index.settings.metadata, index_field::metadata, writer);
  encode_named(index.settings.states, index_field::state, writer);
  encode_named(index.settings.io_formats, index_field::io_format, writer);
  for (const Plan& plan : index.plans) {
    Writer entry(writer, index_field::plan);
    encode_plan(plan, entry);
  }
  writer.add_string(index_field::description, index.description);
  return bytes;
}

EngineIndex decode_index(std::string_view bytes) {
  EngineIndex index;
  EngineSettings& settings = index.settings;
  for_each_field(bytes, [&](WireField& field) {
    switch (field.number()) {
      case index_field::graph: index.graph = field.string(); break;
      case index_field::precision: settings.precision = parse_precision(field.string()); break;
      case index_field::device_kind: settings.device_kind = field.string(); break;
      case index_field::range: settings.ranges.push_back(decode_range(field.bytes())); break;
      case index_field::quantization: settings.quantization = field.string(); break;
      case index_field::plan: index.plans.push_back(decode_plan(field.bytes())); break;
      case index_field::description: index.description = field.string(); break;
      case index_field::graph_build_id: settings.graph_build_id = field.string(); break;
      case index_field::forbids_winograd: settings.allows_winograd = field.integer() == 0; break;
      case index_field::metadata: decode_named(field.bytes(), settings.metadata); break;
      case index_field::state: decode_named(field.bytes(), settings.states); break;
      case index_field::io_format: decode_named(field.bytes(), settings.io_formats); break;
      case index_field::initializer_name:
        settings.initializer_names.push_back(field.string());
        break;
      case index_field::disabled_rewrite:
        settings.disabled_rewrites.push_back(field.string());
        break;
      default: break;
    }
  });
  return index;
}

}  // namespace ingot
