// Child processes that answer messages.
#pragma once

#include <memory>

#include "os/os.h"

namespace ingot::os {

#if defined(_WIN32)
constexpr bool can_start_children = false;
#else
constexpr bool can_start_children = true;
#endif

/// One end of a line between two processes, which carries whole messages.
class Channel {
 public:
  virtual ~Channel() = default;

  virtual bool send(std::string_view message) = 0;
  /// Nothing once the other end is gone.
  virtual std::optional<std::string> receive() = 0;
};

/// Null on failure. Destroying the channel waits for the child, which must end when its own does.
std::unique_ptr<Channel> start_child(const Path& program, const std::string& argument);
/// In such a child.
std::unique_ptr<Channel> channel_to_parent();

}  // namespace ingot::os
