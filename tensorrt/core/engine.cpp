#include "core/engine.h"

#include <algorithm>

namespace ingot::tensorrt {

CudaEngine::CudaEngine(Engine compiled)
    : engine(std::move(compiled)),
      notes(EngineNotes::read(engine.metadata())),
      tensors(engine.inputs()),
      is_on_gpu_(engine.device() != "cpu") {
  if (notes.profiles.empty()) notes.profiles.emplace_back();
  for (Profile& profile : notes.profiles) {
    for (const TensorInfo& input : tensors) {
      const ShapeRange whole{input.min_shape, input.typical_shape, input.max_shape};
      const ShapeRange& range = profile.try_emplace(input.name, whole).first->second;
      if (range.min.size() != input.shape.size() || range.max.size() != input.shape.size()) {
        refuse("a profile of the engine does not fit its input ", quote(input.name));
      }
    }
  }
  tensors.insert(tensors.end(), engine.outputs().begin(), engine.outputs().end());
  for (size_t profile = 0; profile < notes.profiles.size(); ++profile) {
    const std::string suffix = profile == 0 ? "" : message_of(" [profile ", profile, ']');
    for (const TensorInfo& tensor : tensors) binding_names_.push_back(tensor.name + suffix);
  }
}

std::shared_ptr<CudaEngine> CudaEngine::deserialize(std::string_view bytes, LoadOptions options) {
  options.plugins = available_plugins(true);
  return std::make_shared<CudaEngine>(load(std::as_bytes(std::span(bytes)), options));
}

std::string CudaEngine::serialize() const {
  std::ostringstream stream;
  engine.save(stream);
  return std::move(stream).str();
}

size_t CudaEngine::index_of(const std::string& name) const {
  const auto found = std::ranges::find(tensors, name, &TensorInfo::name);
  if (found != tensors.end()) return found - tensors.begin();
  std::string names;
  for (const TensorInfo& tensor : tensors)
    names += (names.empty() ? "" : ", ") + quote(tensor.name);
  refuse("there is no tensor ", quote(name), ", only ", names);
}

Sizes CudaEngine::visible(Sizes shape) const {
  if (has_implicit_batch() && !shape.empty()) shape.erase(shape.begin());
  return shape;
}

void CudaEngine::check_profile(int64_t profile) const {
  if (profile >= 0 && profile < std::ssize(notes.profiles)) return;
  refuse("there is no profile ", profile, ", as the engine has ", notes.profiles.size());
}

const ShapeRange& CudaEngine::range_of(size_t index, int64_t profile) const {
  check_profile(profile);
  const std::string& name = tensors[index].name;
  if (!is_input(index)) refuse("only inputs have profiles, and ", quote(name), " is none");
  return notes.profiles[profile].at(name);
}

size_t CudaEngine::working_bytes(std::optional<int64_t> profile) const {
  size_t most = 0;
  const int64_t end = profile ? *profile + 1 : std::ssize(notes.profiles);
  for (int64_t number = profile.value_or(0); number < end; ++number) {
    NamedShapes largest;
    for (size_t i = 0; is_input(i); ++i) {
      const ShapeRange& range = range_of(i, number);
      largest[tensors[i].name] = is_dynamic(range.max) ? range.opt : range.max;
    }
    most = std::max(most, engine.working_bytes(largest));
  }
  return most;
}

int64_t CudaEngine::binding_index(const std::string& name) const {
  const auto found = std::ranges::find(binding_names_, name);
  return found == binding_names_.end() ? -1 : found - binding_names_.begin();
}

const std::string& CudaEngine::binding_name(int64_t binding) const {
  tensor_of_binding(binding);
  return binding_names_[binding];
}

size_t CudaEngine::tensor_of_binding(int64_t binding) const {
  if (binding < 0 || binding >= binding_count()) {
    refuse("there is no binding ", binding, ", as the engine has ", binding_count());
  }
  return binding % tensors.size();
}

}  // namespace ingot::tensorrt
