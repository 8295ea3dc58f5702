// `load`, which plans again where an engine has no plan that fits.
#include <algorithm>
#include <istream>

#include "builder/description.h"
#include "builder/devices.h"
#include "builder/earlier_engines.h"
#include "builder/engine_builder.h"
#include "builder/engine_key.h"
#include "core/file_watch.h"
#include "core/hash.h"
#include "core/thread_pool.h"
#include "plugin/registry.h"

namespace ingot {
namespace {

namespace fs = std::filesystem;

bool has_plan_from_this_build(const EngineIndex& index, const Backend& backend) {
  return std::ranges::any_of(index.plans, [&](const Plan& plan) {
    return plan.build_id == build_id() && plan.target == backend.target();
  });
}

[[noreturn]] void refuse_to_plan(const EngineIndex& index, const std::string& lack) {
  std::vector<std::string> present;
  for (const Plan& plan : index.plans) {
    const char* origin = plan.build_id == build_id() ? "" : " from another build";
    present.push_back(in_quotes(plan.target) + origin);
  }
  fail("it has {}, and strict loading makes none. Its plans: {}", lack,
       present.empty() ? "none" : join(present, ", "));
}

/// What the engine lacks for a run at the speed that it was tuned to, or nothing.
std::string lack_of(const std::optional<KeptTactics>& kept, const Backend& backend) {
  if (!kept) return text("no plan for {} from this build of Ingot", backend.target());
  if (kept->untuned.empty()) return {};
  return text("no plan for {} of its {} tunable steps on {} in this build of Ingot, first {}",
              kept->untuned.size(), kept->tunable_steps, backend.target(), kept->untuned.front());
}

/// A plan that is made without timing, or was by an earlier load. It keeps the tactics and the
/// machine code of the engine's plan for this target, as far as they still serve.
Plan plan_again(const std::string& subject, const EngineBuilder& builder, Backend& backend,
                const LoadOptions& options, bool is_from_first_release, DiskCache& cache) {
  const Plan* stored = builder.plan_for_target();
  std::optional<KeptTactics> kept;
  if (stored != nullptr) kept = builder.tactics_kept_from(*stored);
  const std::string lack = lack_of(kept, backend);
  if (options.strict && !lack.empty()) refuse_to_plan(builder.index, lack);

  const std::optional<std::string>& plugins = PluginScope::current().content_key();
  const std::string key = text("{}|{}|{}|{}|{}", machine_key(backend), builder.file.checksum(),
                               plugins.value_or(""), options.ignore_stored_code, options.strict);
  if (const auto entry = plugins ? cache.find("plans", key) : std::nullopt) {
    for (Plan& plan : decode_index(*entry).plans) {
      if (!builder.fits(plan) || !builder.has_libraries_of(plan)) continue;
      log(LogLevel::debug, "{} takes its plan for {} from the cache", subject, plan.target);
      repeat_warnings(plan);
      return std::move(plan);
    }
  }
  if (lack.empty()) {
    log(LogLevel::debug, "{} is from another build of Ingot, and keeps all its tactics", subject);
  } else {
    log(LogLevel::warning,
        "{} has {}, so {} planned again without timing. For full speed, build it here or add a "
        "plan with `ingot add-plan`",
        subject, lack, kept ? "only those are" : "it is");
  }
  TuningOptions tuning{.cache = cache};
  if (stored != nullptr) {
    if (is_from_first_release) drop_unrivalled_tactics(*kept);
    tuning.kept = std::move(kept->choices);
    backend.add_code(stored->code);
  }
  Plan plan = builder.new_plan(std::move(tuning));
  FileWatch::check();
  if (plugins) cache.store("plans", key, encode_index({.plans = {plan}}));
  return plan;
}

Engine load_file(const std::string& subject, File source, const LoadOptions& options) {
  const ThreadScope threads(options.threads);
  const PluginScope plugins(options.plugins);
  EngineIndex index;
  EngineFile file = open_engine(subject, std::move(source), index);
  if (options.ignore_stored_code) {
    for (Plan& plan : index.plans) plan.code.clear();
  }
  const bool stays_on_cpu = options.device == "auto" && index.settings.device_kind == "cpu";
  DiskCache cache = DiskCache::standard();
  const std::shared_ptr<Backend> backend = open_device(
      {stays_on_cpu ? "cpu" : options.device, "", options.threads, index.settings.precision, cache,
       options.ignore_stored_code, has_vendor_tactics(index), index.settings.allows_winograd});
  use_allocator(*backend, options.allocator);
  // Newly recognised operators would be untuned steps, which a strict load refuses.
  if (options.strict && !has_plan_from_this_build(index, *backend)) {
    index.settings.graph_build_id = build_id();
  }
  const bool is_from_first_release = has_plan_from_first_release(index, backend->target());
  return about(subject, [&] {
    const RewriteReport rewrites = described_rewrites(index.description);
    EngineBuilder builder(std::move(file), std::move(index), backend);
    const Plan* plan = builder.stored_plan();
    if (plan != nullptr) {
      builder.describe(*plan, rewrites);
    } else {
      plan = &builder.adopt(
          plan_again(subject, builder, *backend, options, is_from_first_release, cache), rewrites);
    }
    Engine engine = builder.finish(*plan);
    cache.trim();
    return engine;
  });
}

}  // namespace

Engine load(const fs::path& engine, const LoadOptions& options) {
  return watching_files(
      [&] { return load_file(in_quotes(engine.string()), File::open(engine), options); });
}

Engine load(std::span<const std::byte> engine, const LoadOptions& options) {
  File copy = File::temporary();
  copy.write(0, as_text(engine));
  return load_file("the data", std::move(copy), options);
}

Engine load(std::istream& engine, const LoadOptions& options) {
  if (!engine) fail("the stream cannot be read");
  File copy = File::temporary();
  std::string chunk(1 << 18, '\0');
  try {
    // The buffer is read directly, so that reaching the end trips none of the stream's exceptions.
    uint64_t size = 0;
    while (const size_t count = engine.rdbuf()->sgetn(chunk.data(), std::ssize(chunk))) {
      copy.write(size, {chunk.data(), count});
      size += count;
    }
  } catch (const std::ios_base::failure& error) {
    fail("the stream cannot be read: {}", error.what());
  }
  return load_file("the stream", std::move(copy), options);
}

bool is_engine_file(const fs::path& path) { return EngineFile::has_signature(File::open(path)); }

std::string inspect(const fs::path& engine) {
  return watching_files([&] {
    EngineIndex index;
    open_engine(in_quotes(engine.string()), File::open(engine), index);
    return index.description;
  });
}

}  // namespace ingot
