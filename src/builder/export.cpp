// `Engine::export_onnx`.
#include <utility>

#include "builder/engine_builder.h"
#include "import/standard_form.h"
#include "onnx/writer.h"
#include "ops/control/control.h"
#include "plugin/registry.h"
#include "runtime/engine_state.h"

namespace ingot {

void Engine::export_onnx(const std::filesystem::path& path) const {
  // The copy cannot change while it is mapped.
  File copy = File::temporary();
  uint64_t size = 0;
  state_->file.read_checked(
      [&](std::string_view chunk) { copy.write(std::exchange(size, size + chunk.size()), chunk); });
  const PluginScope plugins(state_->plugins);
  EngineIndex index;
  const SharedBytes weights = EngineFile::open(std::move(copy), index).map_weights();
  Graph graph = read_graph(index, weights);
  if (const auto remaining = spell_in_standard_onnx(graph); !remaining.empty()) {
    log(LogLevel::warning, "only Ingot can run the exported graph, as it has {}",
        join(remaining, ", "));
  }

  constexpr size_t most_inner_bytes = 1 << 30;  // A protocol buffer holds 2 GB at most.
  AtomicFile model(path);
  size_t constant_bytes = 0;
  for_each_graph(graph, [&](const Graph& part) {
    for (const Value& value : part.values()) {
      if (value.constant) constant_bytes += value.constant->byte_count();
    }
  });
  if (constant_bytes <= most_inner_bytes) {
    model.append(write_onnx(graph, {}));
    return model.commit();
  }
  const std::filesystem::path data_path = std::filesystem::path(path) += ".data";
  AtomicFile data(data_path);
  uint64_t end = 0;
  const auto store = [&](std::string_view bytes) {
    data.append(bytes);
    return std::exchange(end, end + bytes.size());
  };
  model.append(write_onnx(graph, store, data_path.filename().string()));
  data.commit();
  model.commit();
}

}  // namespace ingot
