// The engine file. docs/engine-format.md describes its layout.
#pragma once

#include "core/file.h"
#include "graph/model.h"
#include "plan/tune/plan.h"

namespace ingot {

enum class Precision { fp32, tf32, fp16, bf16, int8, fp8, mixed };

std::string to_string(Precision precision);
Precision parse_precision(const std::string& name);
/// Whether some layers run in 8 bits.
bool is_quantized(Precision precision);
/// The type that layers' FP32 weights and activations are rounded to, where that is not one of 8
/// bits.
DataType layer_type(Precision precision, bool is_on_gpu);

/// What an engine keeps of the options that it was built with.
struct EngineSettings {
  Precision precision = Precision::fp32;
  /// "cuda" if any plan is for a GPU, else "cpu".
  std::string device_kind;
  /// For each of the inputs' symbols.
  std::vector<SymbolRange> ranges;
  /// How the model was quantised and what the precision search found, as a JSON object, or nothing.
  std::string quantization;
  /// The build of Ingot that rewrote the graph. Release 0.1.0 stored neither this nor the next.
  std::string graph_build_id;
  std::vector<std::string> disabled_rewrites;
  /// See `BuildOptions::winograd`.
  bool allows_winograd = true;
  /// The model's own names for them, which serve only to explain errors.
  std::vector<std::string> initializer_names;
  std::map<std::string, std::string> metadata;
  std::map<std::string, std::string> states;
  /// They are in the graph already. A refit needs them.
  std::map<std::string, std::string> io_formats;
};

/// Everything but the weights.
struct EngineIndex {
  std::string graph;
  EngineSettings settings;
  std::vector<Plan> plans;
  std::string description;
};

/// An open engine file. It is read through a mapping only while an engine is being loaded.
class EngineFile {
 public:
  /// Writes the graph's weights to the empty `file`, calling `on_written` after each. `finish`
  /// completes it.
  static EngineFile start(File file, const Graph& graph, EngineIndex& index,
                          const std::function<void()>& on_written);
  /// Starts the empty `file` with this one's weights.
  EngineFile restart_in(File file) const;
  void finish(const EngineIndex& index);

  /// Checks the file, and says what is wrong with it if it is not a whole engine.
  static EngineFile open(File file, EngineIndex& index);
  static bool has_signature(const File& file);

  const File& file() const { return file_; }
  uint64_t checksum() const { return checksum_; }
  SharedBytes map_weights() const;
  /// Checks the file again.
  EngineIndex read_index() const;
  /// Throws if the file has been changed since it was opened.
  void copy_to(const std::filesystem::path& path) const;
  /// Hands over the whole file in chunks, and then throws as `copy_to` does.
  void read_checked(const std::function<void(std::string_view)>& take) const;

 private:
  explicit EngineFile(File file) : file_(std::move(file)) {}

  File file_;
  uint64_t weights_end_ = 0;
  uint64_t size_ = 0;
  uint64_t checksum_ = 0;
};

bool has_vendor_tactics(const EngineIndex& index);

std::string encode_index(const EngineIndex& index);
EngineIndex decode_index(std::string_view bytes);

}  // namespace ingot
