// The ONNX parser.
#include <algorithm>

#include "NvOnnxParser.h"
#include "nvinfer/facades.h"

namespace ingot::tensorrt {
namespace {

class ParserError final : public nvonnxparser::IParserError {
 public:
  explicit ParserError(std::string description) : description_(std::move(description)) {}

  nvonnxparser::ErrorCode code() const override {
    using enum nvonnxparser::ErrorCode;
    if (description_.find("not supported") != std::string::npos) return kUNSUPPORTED_NODE;
    const bool is_about_node = description_.find("node \"") != std::string::npos;
    return is_about_node ? kINVALID_NODE : kMODEL_DESERIALIZE_FAILED;
  }
  const char* desc() const override { return description_.c_str(); }

 private:
  std::string description_;
};

class Parser final : public nvonnxparser::IParser {
 public:
  Parser(nv::INetworkDefinition& network, nv::ILogger* logger)
      : network_(network), reporter_(logger) {}

  bool parse(const void* model, size_t size, const char* path) noexcept override {
    return record([&] {
      if (model == nullptr && size > 0) refuse("the model is null");
      std::optional<std::filesystem::path> folder;
      if (path != nullptr) folder = std::filesystem::path(path).parent_path();
      unwrap(network_).parse({static_cast<const char*>(model), size}, folder);
    });
  }
  bool parseFromFile(const char* path, int /*verbosity*/) noexcept override {
    return record([&] { unwrap(network_).parse_file(from_nv(path)); });
  }
  bool supportsOperator(const char* name) const noexcept override {
    return reporter_.guard(false, [&] {
      return std::ranges::binary_search(supported_operators(), from_nv(name)) ||
             getPluginRegistry()->getCreator(name, "1") != nullptr;
    });
  }
  int getNbErrors() const noexcept override { return static_cast<int>(errors_.size()); }
  const nvonnxparser::IParserError* getError(int index) const noexcept override {
    return index >= 0 && index < getNbErrors() ? &errors_[index] : nullptr;
  }
  void clearErrors() noexcept override { errors_.clear(); }

  const nv::ITensor* getLayerOutputTensor(const char* name, int64_t index) noexcept override {
    return reporter_.or_null([&] {
      std::deque<Layer>& layers = unwrap(network_).layers;
      const auto layer = std::ranges::find(layers, from_nv(name), &Layer::name_in_model);
      if (layer == layers.end() || index < 0 || index >= std::ssize(layer->outputs)) {
        refuse("the model has no node ", quote(name), " with an output ", index);
      }
      return facade_of(layer->outputs[index], reporter_of(network_));
    });
  }

 private:
  template <class Action>
  bool record(const Action& action) {
    return reporter_.attempt([&] {
      try {
        action();
      } catch (const std::exception& error) {
        errors_.emplace_back(error.what());
        throw;
      }
    });
  }

  nv::INetworkDefinition& network_;
  Reporter reporter_;
  std::deque<ParserError> errors_;
};

}  // namespace
}  // namespace ingot::tensorrt

void* createNvOnnxParser_INTERNAL(void* network, void* logger, int /*version*/) noexcept {
  auto* destination = static_cast<nvinfer1::ILogger*>(logger);
  return ingot::tensorrt::Reporter(destination).or_null([&]() -> nvonnxparser::IParser* {
    if (network == nullptr) ingot::tensorrt::refuse("the parser's network is null");
    return new ingot::tensorrt::Parser(*static_cast<nvinfer1::INetworkDefinition*>(network),
                                       destination);
  });
}

int getNvOnnxParserVersion() noexcept { return NV_ONNX_PARSER_VERSION; }
