// A driver with one GPU that computes nothing. The test adds the functions that only succeed.
#include <cstdlib>
#include <cstring>

// NOLINTBEGIN(readability-identifier-naming): these are the driver's names.
extern "C" {

int cuDriverGetVersion(int* version) {
  *version = MOCK_CUDA_VERSION;
  return 0;
}

int cuDeviceGetCount(int* count) {
  *count = 1;
  return 0;
}

int cuDeviceGetName(char* name, int room, int /*device*/) {
  std::strncpy(name, "Mock GPU", room);
  return 0;
}

int cuDeviceGetAttribute(int* value, int which, int /*device*/) {
  constexpr int multiprocessors = 16;
  constexpr int major = 75;
  constexpr int minor = 76;
  *value = 99 << 10;
  if (which == multiprocessors) *value = 60;
  if (which == major) *value = MOCK_ARCH / 10;
  if (which == minor) *value = MOCK_ARCH % 10;
  return 0;
}

int cuMemAlloc_v2(void** address, size_t bytes) {
  *address = std::malloc(bytes);
  return 0;
}

int cuMemHostAlloc(void** address, size_t bytes, unsigned /*flags*/) {
  return cuMemAlloc_v2(address, bytes);
}

/// CUDA 13 writes a later version of the ELF ABI.
int cuModuleLoadData(void** /*module*/, const unsigned char* image) {
  constexpr int abi_version_byte = 8;
  constexpr int invalid_image = 200;
  return MOCK_CUDA_VERSION < 13000 && image[abi_version_byte] >= 8 ? invalid_image : 0;
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
