// Tables that source files add to, so that a new entry needs no line in a central list.
#pragma once

#include <initializer_list>
#include <vector>

namespace ingot {

/// A constant of this type at namespace scope adds its entries to the table when the library is
/// loaded. The order of different files' entries is the linker's, so nothing may depend on it.
template <class Entry>
class Registered {
 public:
  Registered(std::initializer_list<Entry> entries) { table().insert(table().end(), entries); }
  explicit Registered(const std::vector<Entry>& entries) {
    table().insert(table().end(), entries.begin(), entries.end());
  }

  static const std::vector<Entry>& all() { return table(); }

 private:
  static std::vector<Entry>& table() {
    static std::vector<Entry> entries;
    return entries;
  }
};

}  // namespace ingot
