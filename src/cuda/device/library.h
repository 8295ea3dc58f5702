// Opens NVIDIA's libraries at run time, so that Ingot also starts without them.
#pragma once

#include <string>

namespace ingot::cuda {

/// One of NVIDIA's shared libraries, opened at run time and never closed.
class Library {
 public:
  /// Takes a copy that is loaded already, else one from NVIDIA's Python wheels installed beside
  /// Ingot, else one below CUDA_HOME, else the system's. Throws if there is none.
  Library(const std::string& linux_name, const std::string& windows_name);

  /// Throws if the library lacks the function.
  template <class Function>
  Function* find(const char* name) const {
    return reinterpret_cast<Function*>(find_symbol(name));
  }

  void* handle() const { return handle_; }

 private:
  void* find_symbol(const char* name) const;

  std::string file_name_;
  void* handle_ = nullptr;
};

}  // namespace ingot::cuda

// Declares a member that points to `function` in the `library` member before it. NVIDIA's headers
// rename functions to their current version with macros, which the second level expands.
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names, not expressions.
#define INGOT_IMPORT_EXPANDED(member, function) \
  decltype(&::function) member = library.find<decltype(::function)>(#function)
#define INGOT_IMPORT(member, function) INGOT_IMPORT_EXPANDED(member, function)
// NOLINTEND(bugprone-macro-parentheses)
