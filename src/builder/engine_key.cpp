#include "builder/engine_key.h"

#include "core/hash.h"
#include "core/text.h"
#include "core/thread_pool.h"
#include "import/functions.h"
#include "onnx/external_data.h"
#include "plugin/registry.h"

namespace ingot {
namespace {

/// With its length in front, so that no two lists of names read the same.
std::string delimited(std::string_view name) { return text("{}:{}", name.size(), name); }

/// Hashed in pieces, so that all threads help and little of a file is resident at once.
std::string name_of_content(const SharedBytes& content) {
  constexpr size_t piece_bytes = 4 << 20;
  std::vector<std::string> names((content.bytes.size() + piece_bytes - 1) / piece_bytes);
  ThreadScope::pool().for_each(std::ssize(names), [&](int64_t index, int /*worker*/) {
    const std::string_view piece = content.bytes.substr(index * piece_bytes, piece_bytes);
    names[index] = content_name(piece);
    content.release_pages(piece);
  });
  return content_name(join(names, ""));
}

std::string model_key(const ModelSource& model) {
  const auto locations =
      onnx::external_locations(onnx::parse_and_inline_functions(model.bytes.bytes));
  std::string key = name_of_content(model.bytes);
  for (const std::string& location : locations) {
    key += model.files ? name_of_content(model.files(location)) : "absent";
  }
  return key;
}

std::string options_key(const BuildOptions& options) {
  std::string key =
      text("{} -O{} {}", options.precision, options.opt_level, options.vendor_kernels);
  if (!options.winograd) key += " without Winograd";
  if (!options.weights.empty()) key += " weights " + options.weights;
  for (const auto& [name, range] : options.shapes) {
    key += text(" shape {} {} {} {}", delimited(name), range.min, range.opt, range.max);
  }
  for (const std::string& name : options.disabled_rewrites) key += " without " + delimited(name);
  for (const std::string& name : options.extra_outputs) key += " with " + delimited(name);
  for (const auto& [pattern, precision] : options.layer_precisions) {
    key += " pinning " + delimited(pattern) + delimited(precision);
  }
  for (const auto& [input, output] : options.states) {
    key += " keeping " + delimited(input) + delimited(output);
  }
  for (const auto& [name, format] : options.io_formats) {
    key += " format " + delimited(name) + delimited(format);
  }
  for (const auto& [name, value] : options.metadata) {
    key += " noting " + delimited(name) + delimited(value);
  }
  return key;
}

}  // namespace

std::optional<std::string> engine_key(const ModelSource& model, const BuildOptions& options,
                                      const Backend& backend) {
  const std::optional<std::string>& plugins = PluginScope::current().content_key();
  if (!plugins) return std::nullopt;
  try {
    return text("{}|{}|{}|{}|{}", machine_key(backend), backend.compiler(), *plugins,
                model_key(model), options_key(options));
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::string machine_key(const Backend& backend) {
  return text("{}|{}|{}", build_id(), backend.target(), backend.hardware());
}

}  // namespace ingot
