#include "cuda/device/library.h"

#include <cstdlib>
#include <filesystem>

#include "core/text.h"
#include "os/os.h"

namespace ingot::cuda {
namespace {

namespace fs = std::filesystem;

#if defined(_WIN32)
constexpr bool is_windows = true;
#else
constexpr bool is_windows = false;
#endif
constexpr const char* wheel_subfolder = is_windows ? "bin/x86_64" : "lib";
constexpr const char* toolkit_subfolder = is_windows ? "bin/x64" : "lib64";

/// Those of NVIDIA's wheels, if Ingot was itself installed as a wheel beside them.
std::vector<fs::path> wheel_folders() {
  const fs::path package = os::own_folder();
  std::error_code absent;
  if (!fs::exists(package / "__init__.py", absent)) return {};
  std::vector<fs::path> folders;
  for (const auto& wheel : fs::directory_iterator(package.parent_path() / "nvidia", absent)) {
    folders.push_back(wheel.path() / wheel_subfolder);
  }
  return folders;
}

/// The folders to try, in order. An empty one leaves the search to the system.
std::vector<fs::path> library_folders() {
  std::vector<fs::path> folders = wheel_folders();
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    if (const auto root = os::environment(variable))
      folders.push_back(os::path_of(*root) / toolkit_subfolder);
  }
  folders.emplace_back();
  if (!is_windows) folders.emplace_back("/usr/local/cuda/lib64");
  return folders;
}

}  // namespace

Library::Library(const std::string& linux_name, const std::string& windows_name)
    : file_name_(is_windows ? windows_name : linux_name) {
  // Two copies of a library in one process would mix up their parts.
  handle_ = os::loaded_library(file_name_);
  if (handle_ != nullptr) return;
  for (const fs::path& folder : library_folders()) {
    handle_ = os::load_library(folder / file_name_, false);
    if (handle_ != nullptr) return;
  }
  fail("{} is not installed, or not on the library path", file_name_);
}

void* Library::find_symbol(const char* name) const {
  if (void* symbol = os::find_symbol(handle_, name)) return symbol;
  fail("{} is too old: it lacks {}", file_name_, name);
}

}  // namespace ingot::cuda
