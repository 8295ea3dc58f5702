#include "onnx/external_data.h"

#include <algorithm>
#include <charconv>

#include "onnx/wire.h"
#include "os/os.h"

namespace ingot::onnx {
namespace {

namespace fs = std::filesystem;
using Entries = std::map<std::string, std::string>;

void parse_entry(std::string_view message, Entries& entries) {
  std::string key;
  std::string value;
  for_each_field(message, [&](WireField& field) {
    if (field.number() == entry_field::key) key = field.string();
    if (field.number() == entry_field::value) value = field.string();
  });
  entries[key] = value;
}

/// Nothing for a tensor that holds its elements itself.
std::optional<Entries> external_entries(std::string_view tensor) {
  Entries entries;
  bool is_external = false;
  for_each_field(tensor, [&](WireField& field) {
    if (field.number() == tensor_field::external) parse_entry(field.bytes(), entries);
    if (field.number() == tensor_field::location) is_external = field.integer() == 1;
  });
  return is_external ? std::optional(entries) : std::nullopt;
}

uint64_t external_number(const Entries& entries, const std::string& key, uint64_t fallback) {
  const auto entry = entries.find(key);
  if (entry == entries.end()) return fallback;
  const std::string& digits = entry->second;
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  if (error != std::errc() || end != digits.data() + digits.size()) {
    fail("its external {} is {}, which is not a number", key, in_quotes(digits));
  }
  return number;
}

}  // namespace

ExternalFiles files_below(const fs::path& folder) {
  auto opened = std::make_shared<std::map<std::string, SharedBytes>>();
  return [folder, opened](const std::string& location) {
    if (const auto found = opened->find(location); found != opened->end()) return found->second;
    if (!is_valid_utf8(location)) fail("the name of its file {} is not UTF-8", in_quotes(location));
    const fs::path relative = os::path_of(location).lexically_normal();
    if (relative.empty() || relative.has_root_path() || *relative.begin() == "..") {
      fail("its file {} lies outside the model's folder", in_quotes(location));
    }
    return (*opened)[location] = File::open(folder / relative).map();
  };
}

bool is_external(std::string_view tensor) { return external_entries(tensor).has_value(); }

std::optional<SharedBytes> external_bytes(std::string_view tensor, size_t byte_count,
                                          const ExternalFiles& files) {
  const std::optional<Entries> entries = external_entries(tensor);
  if (!entries) return std::nullopt;
  const auto location = entries->find("location");
  if (location == entries->end()) fail("it is external, but names no file");
  if (!files) {
    fail(
        "it is stored in the file {}. Pass the model's path, not its bytes, so that this can be "
        "found",
        in_quotes(location->second));
  }
  const SharedBytes file = files(location->second);
  const uint64_t offset = external_number(*entries, "offset", 0);
  // To ONNX Runtime, a length of 0 means the same as none.
  const uint64_t given_length = external_number(*entries, "length", 0);
  const uint64_t length = given_length != 0 ? given_length : byte_count;
  if (offset > file.bytes.size() || length > file.bytes.size() - offset) {
    const bool is_pointer = file.bytes.starts_with("version https://git-lfs");
    fail("it lies beyond the end of {}, which {}", in_quotes(location->second),
         is_pointer ? "is a Git LFS pointer. Run `git lfs pull`" : "may be cut short");
  }
  return file.part(offset, length);
}

std::set<std::string> external_locations(const ModelProto& model) {
  std::set<std::string> locations;
  const auto note = [&](std::string_view tensor) {
    if (auto entries = external_entries(tensor)) locations.insert((*entries)["location"]);
  };
  const auto note_sparse = [&](std::string_view sparse_tensor) {
    for_each_field(sparse_tensor, [&](WireField& field) {
      if (field.number() == sparse_field::values || field.number() == sparse_field::indices) {
        note(field.bytes());
      }
    });
  };
  const auto note_attribute = [&](const AttributeProto& attribute) {
    if (attribute.is_sparse_tensor) return note_sparse(attribute.message);
    for_each_field(attribute.message, [&](WireField& field) {
      if (field.number() == attribute_field::t) note(field.bytes());
      if (field.number() == attribute_field::sparse) note_sparse(field.bytes());
    });
  };
  for_each_graph(model, [&](const GraphProto& graph) {
    std::ranges::for_each(graph.initializers, note);
    for (const NodeProto& node : graph.nodes)
      std::ranges::for_each(node.attributes, note_attribute);
  });
  return locations;
}

}  // namespace ingot::onnx
