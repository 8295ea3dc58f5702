#include "import/extra_outputs.h"

#include <algorithm>
#include <set>

#include "core/text.h"

namespace ingot {

void add_extra_outputs(Graph& graph, const std::vector<std::string>& names) {
  std::set<std::string> wanted(names.begin(), names.end());
  const bool wants_all = wanted.erase("*") > 0;
  std::set<std::string> taken;
  for (const Graph::Output& output : graph.outputs()) taken.insert(output.name);
  for (Value& value : graph.values()) {
    const bool is_computed = value.producer != nullptr && !value.constant && !value.sizes;
    const bool is_wanted =
        wanted.contains(value.name) || (wants_all && is_computed && !value.is_output);
    if (is_wanted && !value.name.empty() && taken.insert(value.name).second)
      graph.add_output(value.name, &value);
  }
  for (const std::string& name : wanted) {
    if (!taken.contains(name)) fail("no tensor that it computes is called {}", in_quotes(name));
  }
}

}  // namespace ingot
