#include "core/limits.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>
#include <string>

#include "core/text.h"
#include "os/os.h"

namespace ingot {
namespace {

struct Entry {
  std::string_view name;
  int64_t Limits::* member;
  /// Reading a model recurses, so the stack bounds its nesting.
  int64_t most = INT64_MAX;
};

constexpr Entry entries[] = {{"nodes", &Limits::nodes},
                             {"rank", &Limits::rank},
                             {"nesting", &Limits::nesting, 128},
                             {"tensor_bytes", &Limits::tensor_bytes},
                             {"folding_bytes", &Limits::folding_bytes},
                             {"loop_trips", &Limits::loop_trips}};

void check_values(const Limits& wanted) {
  for (const Entry& entry : entries) {
    const int64_t value = wanted.*entry.member;
    if (value >= 0 && value <= entry.most) continue;
    fail("the limit {} is {}, but must be from 0 to {}", entry.name, value, entry.most);
  }
}

void read_setting(std::string_view setting, Limits& into) {
  const size_t equals = std::min(setting.find('='), setting.size());
  const Entry* entry = std::ranges::find(entries, setting.substr(0, equals), &Entry::name);
  const char* end = setting.data() + setting.size();
  if (entry != std::end(entries) && equals < setting.size()) {
    const auto parsed = std::from_chars(setting.data() + equals + 1, end, into.*entry->member);
    if (parsed.ec == std::errc() && parsed.ptr == end) return;
  }
  std::vector<std::string> names;
  for (const Entry& known : entries) names.emplace_back(known.name);
  fail("INGOT_LIMITS has {}, but takes NAME=NUMBER for {}", in_quotes(setting), join(names, ", "));
}

Limits from_environment() {
  Limits result;
  std::vector<std::string> settings = split(os::environment("INGOT_LIMITS").value_or(""), ',');
  if (!settings.empty() && settings.back().empty()) settings.pop_back();
  for (const std::string& setting : settings) read_setting(setting, result);
  check_values(result);
  return result;
}

/// Every run reads these, so they take no lock.
struct Current {
  Current() { set(from_environment()); }
  void set(const Limits& wanted) {
    for (size_t i = 0; i < values.size(); ++i) values[i] = wanted.*entries[i].member;
  }

  std::array<std::atomic<int64_t>, std::size(entries)> values;
};

Current& current() {
  static Current instance;
  return instance;
}

}  // namespace

Limits limits() {
  Limits result;
  for (size_t i = 0; i < std::size(entries); ++i) result.*entries[i].member = current().values[i];
  return result;
}

void set_limits(const Limits& wanted) {
  check_values(wanted);
  current().set(wanted);
}

void check_limit(int64_t Limits::* limit, int64_t amount, std::string_view subject) {
  const Entry* entry = std::ranges::find(entries, limit, &Entry::member);
  const int64_t most = current().values[entry - entries];
  if (amount <= most) return;
  fail("{} come to {}, past the limit {}={}. INGOT_LIMITS or set_limits raises it", subject, amount,
       entry->name, most);
}

}  // namespace ingot
