#include "cuda/library.h"

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>

#include "core/text.h"

namespace ingot::cuda {
namespace {

namespace fs = std::filesystem;

/// The folders to try, in order. The first is empty, which leaves the search to the system.
std::vector<fs::path> library_folders() {
  std::vector<fs::path> folders{""};
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    if (const char* root = std::getenv(variable)) folders.push_back(fs::path(root) / "lib64");
  }
  folders.emplace_back("/usr/local/cuda/lib64");
  Dl_info self{};
  if (dladdr(reinterpret_cast<void*>(&library_folders), &self) == 0) return folders;
  std::error_code absent;
  const fs::path wheels = fs::path(self.dli_fname).parent_path().parent_path() / "nvidia";
  for (const auto& package : fs::directory_iterator(wheels, absent)) {
    folders.push_back(package.path() / "lib");
  }
  return folders;
}

}  // namespace

Library::Library(const std::string& file_name) : file_name_(file_name) {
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
