#include "cuda/library.h"

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>

#include "core/text.h"

namespace ingot::cuda {
namespace {

namespace fs = std::filesystem;

/// Those of NVIDIA's wheels, if Ingot was itself installed as a wheel beside them.
std::vector<fs::path> wheel_folders() {
  Dl_info self{};
  if (dladdr(reinterpret_cast<void*>(&wheel_folders), &self) == 0) return {};
  const fs::path package = fs::path(self.dli_fname).parent_path();
  std::error_code absent;
  if (!fs::exists(package / "__init__.py", absent)) return {};
  std::vector<fs::path> folders;
  for (const auto& wheel : fs::directory_iterator(package.parent_path() / "nvidia", absent)) {
    folders.push_back(wheel.path() / "lib");
  }
  return folders;
}

/// The folders to try, in order. An empty one leaves the search to the system.
std::vector<fs::path> library_folders() {
  std::vector<fs::path> folders = wheel_folders();
  folders.emplace_back();
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    if (const char* root = std::getenv(variable)) folders.push_back(fs::path(root) / "lib64");
  }
  folders.emplace_back("/usr/local/cuda/lib64");
  return folders;
}

}  // namespace

Library::Library(const std::string& file_name) : file_name_(file_name) {
  // Two copies of a library in one process would mix up their parts.
  handle_ = dlopen(file_name.c_str(), RTLD_LAZY | RTLD_LOCAL | RTLD_NOLOAD);
  if (handle_ != nullptr) return;
  for (const fs::path& folder : library_folders()) {
    handle_ = dlopen((folder / file_name).c_str(), RTLD_LAZY | RTLD_LOCAL);
    if (handle_ != nullptr) return;
  }
  fail("{} is not installed, or not on the library path", file_name);
}

void* Library::find_symbol(const char* name) const {
  if (void* symbol = dlsym(handle_, name)) return symbol;
  fail("{} is too old: it lacks {}", file_name_, name);
}

}  // namespace ingot::cuda
