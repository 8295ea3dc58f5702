#include "ingot/cache.h"

#include <algorithm>
#include <sstream>

#include "core/disk_cache.h"
#include "core/hash.h"
#include "core/text.h"
#include "plan/tune/foreign_timings.h"

namespace ingot {
namespace {

constexpr std::string_view timings_heading = "ingot-timings 1";

DiskCache existing_cache() {
  DiskCache cache = DiskCache::standard();
  if (cache.folder().empty()) fail("there is no cache folder; set INGOT_CACHE_DIR or HOME");
  return cache;
}

std::vector<Timing> parse_timings(std::string_view exported) {
  std::istringstream lines{std::string(exported)};
  std::string line;
  const auto next_line = [&] {
    if (!std::getline(lines, line)) return false;
    line.erase(line.find_last_not_of(" \t\r") + 1);
    return true;
  };
  next_line();
  if (line != timings_heading) {
    fail("these are not timings that this Ingot reads: the first line is {}, not {}",
         in_quotes(line.substr(0, 40)), in_quotes(timings_heading));
  }
  std::vector<Timing> timings;
  for (int number = 2; next_line(); ++number) {
    if (line.empty() || line.starts_with('#')) continue;
    std::optional<Timing> timing = Timing::from_line(line);
    if (!timing) {
      fail(
          "line {} of the timings is not a tactic, a fallback, dropped tactics and a step, with "
          "tabs between them",
          number);
    }
    timings.push_back(*std::move(timing));
  }
  return timings;
}

}  // namespace

CacheInfo cache_info() {
  const DiskCache cache = existing_cache();
  CacheInfo info{cache.folder(), cache.limit_bytes()};
  for (const std::string_view kind : DiskCache::kinds) {
    CacheUsage& usage = info.kinds[std::string(kind)];
    for (const DiskCache::Entry& entry : cache.entries(kind)) {
      ++usage.entries;
      usage.bytes += entry.bytes;
    }
  }
  return info;
}

void clear_cache(std::string_view kind) {
  const std::vector<std::string> known(std::begin(DiskCache::kinds), std::end(DiskCache::kinds));
  if (!kind.empty() && std::ranges::count(known, kind) == 0) {
    fail("the cache holds no {}; it holds {}", in_quotes(kind), join(known, ", "));
  }
  const DiskCache cache = existing_cache();
  for (const std::string& present : known) {
    if (!kind.empty() && kind != present) continue;
    for (const DiskCache::Entry& entry : cache.entries(present)) {
      std::error_code error;
      std::filesystem::remove(entry.path, error);
      if (error) fail("cannot remove {}: {}", in_quotes(entry.path.string()), error.message());
    }
  }
}

std::string export_timings() {
  std::vector<std::string> lines = existing_cache().find_all("timings");
  std::ranges::sort(lines);
  lines.erase(std::unique(lines.begin(), lines.end()), lines.end());
  lines.insert(lines.begin(),
               {std::string(timings_heading),
                "# tactic\tfallback\tdropped\tbuild|hardware|step|baseline|entrants"});
  return join(lines, "\n") + "\n";
}

size_t import_timings(std::string_view exported) {
  const std::vector<Timing> timings = parse_timings(exported);
  DiskCache cache = existing_cache();
  size_t foreign = 0;
  for (const Timing& timing : timings) {
    if (timing.key.starts_with(build_id())) {
      cache.store_or_fail("timings", timing.key, timing.to_line());
    } else {
      store_foreign_timing(cache, timing);
      ++foreign;
    }
  }
  if (foreign > 0) {
    log(LogLevel::info,
        "{} of the timings come from another build of Ingot. They are used where the step and its "
        "winning tactic still exist",
        foreign);
  }
  if (!timings.empty()) clear_cache("engines");
  cache.trim();
  return timings.size();
}

}  // namespace ingot
