// `ingot doctor`.
#include "commands/commands.h"
#include "io/terminal.h"

namespace ingot::cli {

void doctor_command() {
  std::vector<Row> rows{{"Ingot", "ok", version()}};
  for (const auto& [subject, text, is_usable] : diagnose()) {
    rows.push_back({subject, is_usable ? "ok" : "missing", text});
  }
  print_table(rows);
}

}  // namespace ingot::cli
