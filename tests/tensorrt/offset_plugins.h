// One plugin in each form. It adds `amount` to the first `kept` numbers of each row, in host code.
#pragma once

#include <cstring>
#include <string>

#include "NvInfer.h"

namespace nvinfer1::test {

inline int live_plugins = 0;
inline int initialized_plugins = 0;

struct Offset {
  static Offset from(const PluginFieldCollection& fields) {
    Offset offset;
    for (int i = 0; i < fields.nbFields; ++i) {
      const PluginField& field = fields.fields[i];
      const std::string name = field.name;
      if (name == "amount") std::memcpy(&offset.amount, field.data, sizeof(float));
      if (name == "kept") std::memcpy(&offset.kept, field.data, sizeof(int32_t));
    }
    return offset;
  }

  int32_t apply(int64_t rows, const void* const* inputs, void* const* outputs,
                void* workspace) const {
    auto* scratch = static_cast<float*>(workspace);
    for (int64_t i = 0; i < rows * kept; ++i) {
      scratch[i] = static_cast<const float*>(inputs[0])[i / kept * row_length + i % kept] + amount;
    }
    std::memcpy(outputs[0], scratch, rows * kept * sizeof(float));
    return amount == failing_amount ? 7 : 0;
  }

  static constexpr float failing_amount = 13;
  static constexpr float overrunning_amount = 99;

  float amount = 0;
  int32_t kept = 1;
  /// As in many plugins, it is learnt from the configuration and then serialised.
  int64_t row_length = 0;
};

// NOLINTBEGIN(bugprone-crtp-constructor-accessibility): the plugins inherit the constructor.
template <class Self, class Form>
class OffsetV2 : public Form {
 public:
  explicit OffsetV2(const Offset& given) : offset(given) { ++live_plugins; }
  ~OffsetV2() override { --live_plugins; }

  const char* getPluginType() const noexcept override { return Self::name; }
  const char* getPluginVersion() const noexcept override { return "1"; }
  void setPluginNamespace(const char*) noexcept override {}
  const char* getPluginNamespace() const noexcept override { return ""; }
  int32_t getNbOutputs() const noexcept override { return 1; }
  int32_t initialize() noexcept override { return ++initialized_plugins > 0 ? 0 : 1; }
  void terminate() noexcept override { --initialized_plugins; }
  size_t getSerializationSize() const noexcept override { return sizeof offset; }
  void serialize(void* buffer) const noexcept override {
    std::memcpy(buffer, &offset, sizeof offset);
    if (offset.amount == Offset::overrunning_amount) std::memset(buffer, 0, 100'000);
  }
  Form* clone() const noexcept override { return new Self(offset); }
  void destroy() noexcept override { delete this; }

  Offset offset;
};

template <class Self, class Form>
class FixedOffset : public OffsetV2<Self, Form> {
 public:
  using OffsetV2<Self, Form>::OffsetV2;

  Dims getOutputDimensions(int32_t, const Dims*, int32_t) noexcept override {
    return Dims{1, {this->offset.kept}};
  }
  size_t getWorkspaceSize(int32_t batch) const noexcept override {
    return sizeof(float) * batch * this->offset.kept;
  }
  int32_t enqueue(int32_t batch, const void* const* inputs, void* const* outputs, void* workspace,
                  cudaStream_t) noexcept override {
    return this->offset.apply(batch, inputs, outputs, workspace);
  }
};

template <class Self, class Form>
class ExtendedOffset : public FixedOffset<Self, Form> {
 public:
  using FixedOffset<Self, Form>::FixedOffset;

  DataType getOutputDataType(int32_t, const DataType* types, int32_t) const noexcept override {
    return types[0];
  }
  bool isOutputBroadcastAcrossBatch(int32_t, const bool*, int32_t) const noexcept override {
    return false;
  }
  bool canBroadcastInputAcrossBatch(int32_t) const noexcept override { return false; }
};

// NOLINTEND(bugprone-crtp-constructor-accessibility)

struct PlainOffset final : FixedOffset<PlainOffset, IPluginV2> {
  static constexpr const char* name = "PlainOffset";
  using FixedOffset::FixedOffset;

  bool supportsFormat(DataType type, PluginFormat) const noexcept override {
    return type == DataType::kFLOAT;
  }
  void configureWithFormat(const Dims* inputs, int32_t, const Dims*, int32_t, DataType,
                           PluginFormat, int32_t) noexcept override {
    offset.row_length = inputs[0].d[0];
  }
};

struct ExtOffset final : ExtendedOffset<ExtOffset, IPluginV2Ext> {
  static constexpr const char* name = "ExtOffset";
  using ExtendedOffset::ExtendedOffset;

  bool supportsFormat(DataType type, PluginFormat) const noexcept override {
    return type == DataType::kFLOAT;
  }
  void configurePlugin(const Dims* inputs, int32_t, const Dims*, int32_t, const DataType*,
                       const DataType*, const bool*, const bool*, PluginFormat,
                       int32_t) noexcept override {
    offset.row_length = inputs[0].d[0];
  }
};

struct IoOffset final : ExtendedOffset<IoOffset, IPluginV2IOExt> {
  static constexpr const char* name = "IoOffset";
  using ExtendedOffset::ExtendedOffset;

  bool supportsFormatCombination(int32_t position, const PluginTensorDesc* all, int32_t,
                                 int32_t) const noexcept override {
    return all[position].type == DataType::kFLOAT && all[position].format == TensorFormat::kLINEAR;
  }
  void configurePlugin(const PluginTensorDesc* inputs, int32_t, const PluginTensorDesc*,
                       int32_t) noexcept override {
    offset.row_length = inputs[0].dims.d[0];
  }
};

/// The rows go through most operations, and come out the same.
inline DimsExprs offset_shape(const DimsExprs& input, int32_t kept, IExprBuilder& builder) {
  using enum DimensionOperation;
  const IDimensionExpr& rows = *input.d[0];
  const IDimensionExpr* tripled = builder.operation(kPROD, rows, *builder.constant(3));
  const IDimensionExpr* fewer = builder.operation(kSUM, *tripled, *builder.constant(-2));
  const IDimensionExpr* again = builder.operation(kCEIL_DIV, *fewer, *builder.constant(3));
  return {2,
          {builder.operation(kPROD, *again, *builder.operation(kEQUAL, *input.d[1], *input.d[1])),
           builder.constant(kept)}};
}

struct DynamicOffset final : OffsetV2<DynamicOffset, IPluginV2DynamicExt> {
  static constexpr const char* name = "DynamicOffset";
  using OffsetV2::OffsetV2;

  DataType getOutputDataType(int32_t, const DataType* types, int32_t) const noexcept override {
    return types[0];
  }
  DimsExprs getOutputDimensions(int32_t, const DimsExprs* inputs, int32_t,
                                IExprBuilder& builder) noexcept override {
    return offset_shape(inputs[0], offset.kept, builder);
  }
  bool supportsFormatCombination(int32_t position, const PluginTensorDesc* all, int32_t,
                                 int32_t) noexcept override {
    return all[position].type == DataType::kFLOAT;
  }
  void configurePlugin(const DynamicPluginTensorDesc* inputs, int32_t,
                       const DynamicPluginTensorDesc*, int32_t) noexcept override {
    offset.row_length = inputs[0].desc.dims.d[1];
  }
  size_t getWorkspaceSize(const PluginTensorDesc* inputs, int32_t, const PluginTensorDesc*,
                          int32_t) const noexcept override {
    return sizeof(float) * inputs[0].dims.d[0] * offset.kept;
  }
  int32_t enqueue(const PluginTensorDesc* described, const PluginTensorDesc*,
                  const void* const* inputs, void* const* outputs, void* workspace,
                  cudaStream_t) noexcept override {
    return offset.apply(described[0].dims.d[0], inputs, outputs, workspace);
  }
};

class OffsetV3 final : public IPluginV3,
                       public IPluginV3OneCore,
                       public IPluginV3OneBuild,
                       public IPluginV3OneRuntime {
 public:
  static constexpr const char* name = "OffsetV3";

  explicit OffsetV3(const Offset& given) : offset_(given) { ++live_plugins; }
  ~OffsetV3() override { --live_plugins; }

  IPluginCapability* getCapabilityInterface(PluginCapabilityType type) noexcept override {
    if (type == PluginCapabilityType::kBUILD) return static_cast<IPluginV3OneBuild*>(this);
    if (type == PluginCapabilityType::kRUNTIME) return static_cast<IPluginV3OneRuntime*>(this);
    return static_cast<IPluginV3OneCore*>(this);
  }
  IPluginV3* clone() noexcept override { return new OffsetV3(offset_); }
  IPluginV3* attachToContext(IPluginResourceContext*) noexcept override { return clone(); }
  const char* getPluginName() const noexcept override { return name; }
  const char* getPluginVersion() const noexcept override { return "1"; }
  const char* getPluginNamespace() const noexcept override { return ""; }
  int32_t getNbOutputs() const noexcept override { return 1; }
  int32_t getOutputDataTypes(DataType* outputs, int32_t, const DataType* inputs,
                             int32_t) const noexcept override {
    outputs[0] = inputs[0];
    return 0;
  }
  int32_t getOutputShapes(const DimsExprs* inputs, int32_t, const DimsExprs*, int32_t,
                          DimsExprs* outputs, int32_t, IExprBuilder& builder) noexcept override {
    outputs[0] = offset_shape(inputs[0], offset_.kept, builder);
    return 0;
  }
  bool supportsFormatCombination(int32_t position, const DynamicPluginTensorDesc* all, int32_t,
                                 int32_t) noexcept override {
    return all[position].desc.type == DataType::kFLOAT;
  }
  int32_t configurePlugin(const DynamicPluginTensorDesc*, int32_t, const DynamicPluginTensorDesc*,
                          int32_t) noexcept override {
    return 0;
  }
  size_t getWorkspaceSize(const DynamicPluginTensorDesc*, int32_t,
                          const DynamicPluginTensorDesc* outputs, int32_t) const noexcept override {
    return sizeof(float) * outputs[0].max.d[0] * outputs[0].max.d[1];
  }
  int32_t onShapeChange(const PluginTensorDesc* inputs, int32_t, const PluginTensorDesc*,
                        int32_t) noexcept override {
    offset_.row_length = inputs[0].dims.d[1];
    return 0;
  }
  int32_t enqueue(const PluginTensorDesc* described, const PluginTensorDesc*,
                  const void* const* inputs, void* const* outputs, void* workspace,
                  cudaStream_t) noexcept override {
    return offset_.apply(described[0].dims.d[0], inputs, outputs, workspace);
  }
  const PluginFieldCollection* getFieldsToSerialize() noexcept override { return &collection_; }

 private:
  Offset offset_;
  PluginField fields_[2] = {{"amount", &offset_.amount, PluginFieldType::kFLOAT32, 1},
                            {"kept", &offset_.kept, PluginFieldType::kINT32, 1}};
  PluginFieldCollection collection_{2, fields_};
};

template <class Plugin, class Form>
class OffsetCreator : public Form {
 public:
  const char* getPluginName() const noexcept override { return Plugin::name; }
  const char* getPluginVersion() const noexcept override { return "1"; }
  const char* getPluginNamespace() const noexcept override { return ""; }
  const PluginFieldCollection* getFieldNames() noexcept override { return &collection_; }

 private:
  PluginField fields_[2] = {{"amount", nullptr, PluginFieldType::kFLOAT32, 1},
                            {"kept", nullptr, PluginFieldType::kINT32, 1}};
  PluginFieldCollection collection_{2, fields_};
};

template <class Plugin>
struct CreatorV2 final : OffsetCreator<Plugin, IPluginCreator> {
  void setPluginNamespace(const char*) noexcept override {}
  IPluginV2* createPlugin(const char*, const PluginFieldCollection* fields) noexcept override {
    return new Plugin(Offset::from(*fields));
  }
  IPluginV2* deserializePlugin(const char*, const void* data, size_t length) noexcept override {
    Offset offset;
    std::memcpy(&offset, data, sizeof offset);
    return length == sizeof offset ? new Plugin(offset) : nullptr;
  }
};

struct CreatorV3 final : OffsetCreator<OffsetV3, IPluginCreatorV3One> {
  IPluginV3* createPlugin(const char*, const PluginFieldCollection* fields,
                          TensorRTPhase) noexcept override {
    return new OffsetV3(Offset::from(*fields));
  }
};

}  // namespace nvinfer1::test
