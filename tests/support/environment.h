// Changes the environment for one test.
#pragma once

#include <cstdlib>
#include <optional>
#include <string>

#include "os/os.h"

namespace ingot {

/// Sets an environment variable for as long as it lives.
class Setting {
 public:
  Setting(const char* name, const std::string& value)
      : name_(name), before_(os::environment(name).value_or("")) {
    set(value);
  }
  Setting(const Setting&) = delete;
  Setting& operator=(const Setting&) = delete;
  ~Setting() { set(before_); }

 private:
  void set(const std::string& value) const {
#if defined(_WIN32)
    _wputenv_s(os::path_of(name_).c_str(), os::path_of(value).c_str());
#else
    setenv(name_, value.c_str(), 1);
#endif
  }

  const char* name_;
  std::string before_;
};

}  // namespace ingot
