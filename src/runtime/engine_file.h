// The engine file. docs/architecture.md describes its layout.
#pragma once

#include "core/file.h"
#include "import/importer.h"
#include "plan/plan.h"

namespace ingot {

enum class Precision { fp32, fp16 };

std::string to_string(Precision precision);
Precision parse_precision(const std::string& name);

/// What an engine keeps of the options that it was built with.
struct EngineSettings {
  Precision precision = Precision::fp32;
  /// "cpu" or "cuda".
  std::string device_kind;
  /// For each of the inputs' symbols.
  std::vector<SymbolRange> ranges;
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
  /// Starts a temporary file with the graph's weights. `finish` completes it.
  static EngineFile start(const Graph& graph, EngineIndex& index);
  void finish(const EngineIndex& index);

  /// Checks the file, and says what is wrong with it if it is not a whole engine.
  static EngineFile open(File file, EngineIndex& index);
  static bool has_signature(const File& file);

  /// Its constants lie in a mapping of the file, which lasts as long as they do.
  Graph read_graph(const EngineIndex& index) const;
  /// Throws if the file has been changed since it was opened.
  void copy_to(const std::filesystem::path& path) const;

 private:
  explicit EngineFile(File file) : file_(std::move(file)) {}

  File file_;
  uint64_t weights_end_ = 0;
  uint64_t size_ = 0;
  uint64_t checksum_ = 0;
};

std::string encode_index(const EngineIndex& index);
EngineIndex decode_index(std::string_view bytes);

}  // namespace ingot
