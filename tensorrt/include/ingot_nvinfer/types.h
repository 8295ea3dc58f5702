// The value types and enumerations that all parts of the interface use.
#pragma once

#include <cstddef>
#include <cstdint>

#include "NvInferVersion.h"

#if __has_include(<cuda_runtime_api.h>)
#include <cuda_runtime_api.h>
#else
using cudaStream_t = struct CUstream_st*;
using cudaEvent_t = struct CUevent_st*;
#endif

struct cublasContext;
struct cudnnContext;

#if !defined(_WIN32)
#define TENSORRTAPI __attribute__((visibility("default")))
#elif defined(INGOT_BUILDS_NVINFER)
#define TENSORRTAPI __declspec(dllexport)
#else
#define TENSORRTAPI
#endif
#define TRTNOEXCEPT
#define TRT_DEPRECATED
#define TRT_DEPRECATED_API TENSORRTAPI
#define TRT_DEPRECATED_ENUM
#define TRT_NODISCARD

#if NV_TENSORRT_MAJOR == 8
#define NV_TENSORRT_VERSION_INT(major, minor, patch) ((major) * 1000 + (minor) * 100 + (patch))
#else
#define NV_TENSORRT_VERSION_INT(major, minor, patch) ((major) * 10000L + (minor) * 100L + (patch))
#endif
#define NV_TENSORRT_VERSION \
  NV_TENSORRT_VERSION_INT(NV_TENSORRT_MAJOR, NV_TENSORRT_MINOR, NV_TENSORRT_PATCH)

extern "C" {
TENSORRTAPI int32_t getInferLibVersion() noexcept;
TENSORRTAPI int32_t getInferLibMajorVersion() noexcept;
TENSORRTAPI int32_t getInferLibMinorVersion() noexcept;
TENSORRTAPI int32_t getInferLibPatchVersion() noexcept;
TENSORRTAPI int32_t getInferLibBuildVersion() noexcept;
}

namespace nvinfer1 {
namespace detail {

#if NV_TENSORRT_MAJOR == 8
using Size = int32_t;
#else
using Size = int64_t;
#endif

template <class Flag>
constexpr uint32_t bit(Flag flag) noexcept {
  return 1U << static_cast<uint32_t>(flag);
}

}  // namespace detail

using AsciiChar = char;
using char_t = char;

/// The base of the objects that the library makes.
class INoCopy {
 public:
  INoCopy() = default;
  INoCopy(INoCopy const&) = delete;
  INoCopy& operator=(INoCopy const&) = delete;
  virtual ~INoCopy() noexcept = default;
};

/// -1 marks a dynamic size.
class Dims {
 public:
  static constexpr int32_t MAX_DIMS = 8;
  int32_t nbDims;
  detail::Size d[MAX_DIMS];
};

#if NV_TENSORRT_MAJOR == 8
using Dims32 = Dims;
#else
using Dims64 = Dims;
#endif

class Dims2 : public Dims {
 public:
  Dims2() : Dims2(0, 0) {}
  Dims2(detail::Size d0, detail::Size d1) : Dims{2, {d0, d1}} {}
};

class DimsHW : public Dims2 {
 public:
  DimsHW() = default;
  DimsHW(detail::Size height, detail::Size width) : Dims2(height, width) {}
  detail::Size& h() { return d[0]; }
  detail::Size h() const { return d[0]; }
  detail::Size& w() { return d[1]; }
  detail::Size w() const { return d[1]; }
};

class Dims3 : public Dims2 {
 public:
  Dims3() : Dims3(0, 0, 0) {}
  Dims3(detail::Size d0, detail::Size d1, detail::Size d2) : Dims2(d0, d1) { d[nbDims++] = d2; }
};

class Dims4 : public Dims3 {
 public:
  Dims4() : Dims4(0, 0, 0, 0) {}
  Dims4(detail::Size d0, detail::Size d1, detail::Size d2, detail::Size d3) : Dims3(d0, d1, d2) {
    d[nbDims++] = d3;
  }
};

enum class DataType : int32_t {
  kFLOAT,
  kHALF,
  kINT8,
  kINT32,
  kBOOL,
  kUINT8,
  kFP8,
#if NV_TENSORRT_MAJOR > 8
  kBF16,
  kINT64,
  kINT4,
  kFP4,
  kE8M0
#endif
};

/// The values are borrowed until the build has ended. A count of 0 means that there are none.
class Weights {
 public:
  DataType type;
  void const* values;
  int64_t count;
};

/// Ingot's inputs, outputs and plugins are all kLINEAR.
enum class TensorFormat : int32_t {
  kLINEAR,
  kCHW2,
  kHWC8,
  kCHW4,
  kCHW16,
  kCHW32,
  kDHWC8,
  kCDHW32,
  kHWC,
  kDLA_LINEAR,
  kDLA_HWC4,
  kHWC16,
  kDHWC
};
using TensorFormats = uint32_t;
using PluginFormat = TensorFormat;

enum class TensorIOMode : int32_t { kNONE, kINPUT, kOUTPUT };
enum class TensorLocation : int32_t { kDEVICE, kHOST };
enum class OptProfileSelector : int32_t { kMIN, kOPT, kMAX };
enum class DeviceType : int32_t { kGPU, kDLA };
enum class EngineCapability : int32_t { kSTANDARD, kSAFETY, kDLA_STANDALONE, kDEFAULT = kSTANDARD };
enum class HardwareCompatibilityLevel : int32_t { kNONE, kAMPERE_PLUS, kSAME_COMPUTE_CAPABILITY };
enum class WeightsRole : int32_t { kKERNEL, kBIAS, kSHIFT, kSCALE, kCONSTANT, kANY };

enum class ProfilingVerbosity : int32_t {
  kLAYER_NAMES_ONLY,
  kNONE,
  kDETAILED,
  kDEFAULT = kLAYER_NAMES_ONLY,
  kVERBOSE = kDETAILED
};

enum class TacticSource : int32_t {
  kCUBLAS,
  kCUBLAS_LT,
  kCUDNN,
  kEDGE_MASK_CONVOLUTIONS,
  kJIT_CONVOLUTIONS
};
using TacticSources = uint32_t;

enum class TempfileControlFlag : int32_t { kALLOW_IN_MEMORY_FILES, kALLOW_TEMPORARY_FILES };
using TempfileControlFlags = uint32_t;

/// The number of an enumeration's values.
template <class Enumeration>
constexpr int32_t EnumMax() noexcept;

template <>
constexpr int32_t EnumMax<OptProfileSelector>() noexcept {
  return 3;
}

class IHostMemory : public INoCopy {
 public:
  void destroy() noexcept { delete this; }
  virtual void* data() const noexcept = 0;
  virtual std::size_t size() const noexcept = 0;
  DataType type() const noexcept { return DataType::kINT8; }
};

enum class APILanguage : int32_t { kCPP, kPYTHON };
using InterfaceKind = char const*;

class InterfaceInfo {
 public:
  InterfaceKind kind;
  int32_t major;
  int32_t minor;
};

/// The base of the classes that programs implement.
class IVersionedInterface {
 public:
  virtual ~IVersionedInterface() noexcept = default;
  virtual APILanguage getAPILanguage() const noexcept { return APILanguage::kCPP; }
  virtual InterfaceInfo getInterfaceInfo() const noexcept = 0;
};

}  // namespace nvinfer1
