// The parser that reads an ONNX model into a network.
#pragma once

#include <string>
#include <vector>

#include "NvInfer.h"

#define NV_ONNX_PARSER_MAJOR 0
#define NV_ONNX_PARSER_MINOR 1
#define NV_ONNX_PARSER_PATCH 0

static constexpr int32_t NV_ONNX_PARSER_VERSION = 100;

extern "C" TENSORRTAPI void* createNvOnnxParser_INTERNAL(void* network, void* logger,
                                                         int version) noexcept;
extern "C" TENSORRTAPI int getNvOnnxParserVersion() noexcept;

namespace nvonnxparser {

enum class ErrorCode : int {
  kSUCCESS,
  kINTERNAL_ERROR,
  kMEM_ALLOC_FAILED,
  kMODEL_DESERIALIZE_FAILED,
  kINVALID_VALUE,
  kINVALID_GRAPH,
  kINVALID_NODE,
  kUNSUPPORTED_GRAPH,
  kUNSUPPORTED_NODE
};

/// Ingot has only its own InstanceNormalization, so the flag changes nothing.
enum class OnnxParserFlag : int32_t { kNATIVE_INSTANCENORM };
using OnnxParserFlags = uint32_t;

class IParserError {
 public:
  virtual ErrorCode code() const = 0;
  /// It names the node. The calls below have nothing to add.
  virtual char const* desc() const = 0;
  char const* file() const { return ""; }
  int line() const { return -1; }
  char const* func() const { return ""; }
  int node() const { return -1; }
  char const* nodeName() const { return ""; }
  char const* nodeOperator() const { return ""; }

 protected:
  virtual ~IParserError() = default;
};

class IParser : public nvinfer1::INoCopy {
 public:
  void destroy() noexcept { delete this; }

  /// `modelPath` only says where external weights lie. They are read now.
  virtual bool parse(void const* model, size_t size, char const* modelPath = nullptr) noexcept = 0;
  virtual bool parseFromFile(char const* path, int verbosity) noexcept = 0;
  virtual bool supportsOperator(char const* name) const noexcept = 0;
  virtual int getNbErrors() const noexcept = 0;
  virtual IParserError const* getError(int index) const noexcept = 0;
  virtual void clearErrors() noexcept = 0;
  virtual nvinfer1::ITensor const* getLayerOutputTensor(char const* layerName,
                                                        int64_t index) noexcept = 0;

  void setFlags(OnnxParserFlags flags) noexcept { mFlags = flags; }
  OnnxParserFlags getFlags() const noexcept { return mFlags; }
  void setFlag(OnnxParserFlag flag) noexcept { mFlags |= nvinfer1::detail::bit(flag); }
  void clearFlag(OnnxParserFlag flag) noexcept { mFlags &= ~nvinfer1::detail::bit(flag); }
  bool getFlag(OnnxParserFlag flag) const noexcept {
    return (mFlags & nvinfer1::detail::bit(flag)) != 0;
  }

 private:
  OnnxParserFlags mFlags = 1;
};

inline IParser* createParser(nvinfer1::INetworkDefinition& network,
                             nvinfer1::ILogger& logger) noexcept {
  return static_cast<IParser*>(
      createNvOnnxParser_INTERNAL(&network, &logger, NV_ONNX_PARSER_VERSION));
}

/// Refitting is not offered.
class IParserRefitter : public nvinfer1::INoCopy {};

inline IParserRefitter* createParserRefitter(nvinfer1::IRefitter& /*refitter*/,
                                             nvinfer1::ILogger& logger) noexcept {
  logger.log(nvinfer1::ILogger::Severity::kERROR, "Ingot does not offer IParserRefitter");
  return nullptr;
}

}  // namespace nvonnxparser
