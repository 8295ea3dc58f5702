#include "settings.h"

#include <sstream>

namespace ingot::provider {
namespace {

std::set<std::string> split_at_commas(const std::string& list) {
  std::set<std::string> names;
  std::istringstream rest(list);
  for (std::string name; std::getline(rest >> std::ws, name, ',');) names.insert(name);
  return names;
}

}  // namespace

Settings::Settings(const OrtSessionOptions* session, const std::string& default_device)
    : options(created<IngotOptions>(ingot_options_create)) {
  check(ingot_options_set(options.get(), "device", default_device.c_str()));
  OrtKeyValuePairs* pairs = nullptr;
  Ort::ThrowOnError(Ort::GetApi().GetSessionOptionsConfigEntries(session, &pairs));
  constexpr std::string_view prefix = "ep.ingotexecutionprovider.";
  for (const auto& [key, value] : Ort::KeyValuePairs(pairs).GetKeyValuePairs()) {
    if (key == "ep.context_enable") saves_engines = value == "1";
    if (key == "ep.context_embed_mode") embeds_engines = value == "1";
    if (key == "ep.context_file_path") context_model = value;
    if (!key.starts_with(prefix)) continue;
    const std::string name = key.substr(prefix.size());
    if (name == "leave_operators") {
      operators_to_leave = split_at_commas(value);
    } else if (name == "leave_nodes") {
      nodes_to_leave = split_at_commas(value);
    } else {
      check(ingot_options_set(options.get(), name.c_str(), value.c_str()));
    }
  }
}

}  // namespace ingot::provider
