// Turns a stored graph into an engine: lowering, planning and packing of weights.
#pragma once

#include "ingot/engine.h"
#include "plan/tune/upgrade.h"
#include "rewrite/rewrite.h"
#include "runtime/engine_file.h"

namespace ingot {

/// Puts the file's name in front of any error, and turns a failed allocation into one.
template <class Action>
auto about(const std::string& subject, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    fail("{}: {}", subject, error.what());
  } catch (const std::bad_alloc&) {
    fail("{}: out of memory", subject);
  }
}

/// `EngineFile::open`, with `subject` named in its errors.
EngineFile open_engine(const std::string& subject, File source, EngineIndex& index);

/// Its constants lie in `weights`, and keep them alive.
Graph read_graph(const EngineIndex& index, const SharedBytes& weights);

/// A stored graph on its way to becoming an engine on one device.
class EngineBuilder {
 public:
  EngineBuilder(EngineFile stored, EngineIndex stored_index, std::shared_ptr<Backend> device);

  bool fits(const Plan& plan) const;
  /// The plan in the index that fits, if one does.
  const Plan* stored_plan() const;
  /// Whether the same vendors' libraries are here as when the plan was made.
  bool has_libraries_of(const Plan& plan) const;

  /// The plan in the index for this target, which may be from any build, if there is one.
  const Plan* plan_for_target() const;
  KeptTactics tactics_kept_from(const Plan& plan) const;

  Plan new_plan(TuningOptions options) const;
  /// Puts the plan in the index, in place of any for the same target, and describes it there.
  const Plan& adopt(Plan plan, const RewriteReport& rewrites);
  /// Makes the index's description that of one of its plans.
  void describe(const Plan& plan, const RewriteReport& rewrites);
  /// Packs the weights. Nothing can be done with the builder afterwards.
  Engine finish(const Plan& plan, const ProgressHandler& progress = {});

  EngineFile file;
  EngineIndex index;
  /// For an engine that only serves to build another, which will give the same warnings.
  bool is_quiet = false;

 private:
  std::vector<std::string> host_step_names() const;

  std::shared_ptr<Backend> backend_;
  SharedBytes weights_;
  Graph graph_;
  Schedule schedule_;
  std::vector<SymbolValues> points_;
  bool can_time_;
};

/// Says again what was said when the plan was made.
void repeat_warnings(const Plan& plan);

}  // namespace ingot
