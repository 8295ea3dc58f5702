#include "core/shared_library.h"

#include <dlfcn.h>

#include "core/text.h"

namespace ingot {

void* load_symbol(const std::filesystem::path& path, const char* name) {
  // A relative name would be searched for on the library path. RTLD_NOW finds an undefined symbol
  // here, where it is an error, and not at its first use, where it would end the process.
  void* library = dlopen(std::filesystem::absolute(path).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) fail("it cannot be loaded: {}", dlerror());
  return dlsym(library, name);
}

}  // namespace ingot
