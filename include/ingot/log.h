// Where Ingot's warnings and other messages go.
#pragma once

#include <functional>
#include <string_view>

#include "ingot/export.h"

namespace ingot {

enum class LogLevel { debug, info, warning };

using LogHandler = std::function<void(LogLevel level, std::string_view message)>;

/// Sends Ingot's messages to `handler`, on the thread that called into Ingot. An empty handler
/// restores the default, which prints all but debug messages to stderr.
INGOT_API void set_log_handler(LogHandler handler);

/// While it lives, this thread's messages go to `handler` instead.
class INGOT_API LogScope {
 public:
  explicit LogScope(LogHandler handler);
  LogScope(const LogScope&) = delete;
  LogScope& operator=(const LogScope&) = delete;
  ~LogScope();

 private:
  LogHandler handler_;
  const LogHandler* outer_;
};

}  // namespace ingot
