// What plugins of all versions are told: fields, tensors and formulas for sizes.
#pragma once

#include "callbacks.h"

namespace nvinfer1 {

enum class PluginFieldType : int32_t {
  kFLOAT16,
  kFLOAT32,
  kFLOAT64,
  kINT8,
  kINT16,
  kINT32,
  kCHAR,
  kDIMS,
  kUNKNOWN,
  kBF16,
  kINT64,
  kFP8,
  kINT4,
  kFP4
};

class PluginField {
 public:
  // NOLINTNEXTLINE(google-explicit-constructor): as in TensorRT.
  PluginField(AsciiChar const* fieldName = nullptr, void const* fieldData = nullptr,
              PluginFieldType fieldType = PluginFieldType::kUNKNOWN,
              int32_t fieldLength = 0) noexcept
      : name(fieldName), data(fieldData), type(fieldType), length(fieldLength) {}

  AsciiChar const* name;
  void const* data;
  PluginFieldType type;
  int32_t length;
};

struct PluginFieldCollection {
  int32_t nbFields;
  PluginField const* fields;
};

struct PluginTensorDesc {
  Dims dims;
  DataType type;
  TensorFormat format;
  float scale;
};

struct DynamicPluginTensorDesc {
  PluginTensorDesc desc;
  Dims min;
  Dims max;
  Dims opt;
};

enum class DimensionOperation : int32_t {
  kSUM,
  kPROD,
  kMAX,
  kMIN,
  kSUB,
  kEQUAL,
  kLESS,
  kFLOOR_DIV,
  kCEIL_DIV
};

class IDimensionExpr : public INoCopy {
 public:
  virtual bool isConstant() const noexcept = 0;
  virtual detail::Size getConstantValue() const noexcept = 0;
};

class IExprBuilder : public INoCopy {
 public:
  virtual IDimensionExpr const* constant(detail::Size value) noexcept = 0;
  virtual IDimensionExpr const* operation(DimensionOperation op, IDimensionExpr const& first,
                                          IDimensionExpr const& second) noexcept = 0;
};

class DimsExprs {
 public:
  int32_t nbDims;
  IDimensionExpr const* d[Dims::MAX_DIMS];
};

class IPluginCreatorInterface : public IVersionedInterface {};

}  // namespace nvinfer1
