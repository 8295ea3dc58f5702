#include <filesystem>
#include <fstream>
#include <iostream>
#include <iterator>

#include "commands/commands.h"
#include "io/platform.h"
#include "io/terminal.h"

namespace ingot::cli {
namespace {

std::string megabytes(uint64_t bytes) { return with_decimals(static_cast<double>(bytes) / 1e6, 2); }

void print_info() {
  const CacheInfo info = cache_info();
  print_table({{"Folder", info.folder.string()}, {"Limit", megabytes(info.limit_bytes) + " MB"}});
  std::vector<Row> rows{{"Kind", "Entries", "MB"}};
  for (const auto& [kind, usage] : info.kinds) {
    rows.push_back({kind, std::to_string(usage.entries), megabytes(usage.bytes)});
  }
  std::cout << '\n';
  print_table(rows, {1, 2});
}

void import_from(const std::string& path) {
  std::ifstream file(path_of(path), std::ios::binary);
  if (!file || std::filesystem::is_directory(path_of(path)))
    throw Error("cannot read " + in_quotes(path));
  const size_t count = import_timings(std::string(std::istreambuf_iterator<char>(file), {}));
  std::cout << "Imported " << count << (count == 1 ? " timing\n" : " timings\n");
}

}  // namespace

void cache_command(const Arguments& arguments) {
  switch (arguments.cache_action) {
    case CacheAction::info: print_info(); break;
    case CacheAction::clear: clear_cache(arguments.cache_kind); break;
    case CacheAction::export_timings: std::cout << export_timings(); break;
    case CacheAction::import_timings: import_from(arguments.source); break;
  }
}

}  // namespace ingot::cli
