// TensorRT's engine: tensors by name and by index, profiles, and an implicit batch.
#pragma once

#include <map>
#include <optional>

#include "core/basics.h"

namespace ingot::tensorrt {

/// By the names of inputs.
using Profile = std::map<std::string, ShapeRange>;

/// What TensorRT's engines know and Ingot's do not. It is kept as an engine's metadata.
struct EngineNotes {
  static EngineNotes read(const std::map<std::string, std::string>& metadata);
  std::map<std::string, std::string> write() const;

  std::string name = "Unnamed Network 0";
  /// 0 unless the batch is implicit.
  int64_t max_batch = 0;
  /// Each has all inputs.
  std::vector<Profile> profiles;
};

class CudaEngine {
 public:
  explicit CudaEngine(Engine compiled);
  static std::shared_ptr<CudaEngine> deserialize(std::string_view bytes, LoadOptions options);
  std::string serialize() const;

  bool has_implicit_batch() const { return notes.max_batch > 0; }
  bool is_on_gpu() const { return is_on_gpu_; }
  /// Throws if there is no such tensor.
  size_t index_of(const std::string& name) const;
  bool is_input(size_t index) const { return index < engine.inputs().size(); }
  /// Without an implicit batch.
  Sizes visible(Sizes shape) const;
  const ShapeRange& range_of(size_t index, int64_t profile) const;
  void check_profile(int64_t profile) const;
  /// For the largest shapes of one profile, or of all.
  size_t working_bytes(std::optional<int64_t> profile) const;
  /// The JSON of each step.
  std::vector<std::string> describe_steps() const;
  /// JSON with all steps and bindings.
  std::string describe() const;

  // TensorRT 8 numbers all tensors again for each profile.

  int64_t binding_count() const { return std::ssize(binding_names_); }
  /// -1 if there is none.
  int64_t binding_index(const std::string& name) const;
  const std::string& binding_name(int64_t binding) const;
  size_t tensor_of_binding(int64_t binding) const;

  const Engine engine;
  EngineNotes notes;
  /// The inputs, and then the outputs.
  std::vector<TensorInfo> tensors;

 private:
  std::vector<std::string> binding_names_;
  bool is_on_gpu_;
};

}  // namespace ingot::tensorrt
