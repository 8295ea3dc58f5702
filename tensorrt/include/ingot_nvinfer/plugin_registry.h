// The process's list of plugin creators.
#pragma once

#include "plugin_v2.h"
#include "plugin_v3.h"

namespace nvinfer1 {

/// Creators are borrowed.
class IPluginRegistry : public IReporting {
 public:
  virtual bool registerCreator(IPluginCreatorInterface& creator,
                               AsciiChar const* pluginNamespace) noexcept = 0;
  virtual bool deregisterCreator(IPluginCreatorInterface const& creator) noexcept = 0;
  /// Of either version.
  virtual IPluginCreatorInterface* getCreator(AsciiChar const* name, AsciiChar const* version,
                                              AsciiChar const* pluginNamespace = "") noexcept = 0;
  virtual IPluginCreatorInterface* const* getAllCreators(int32_t* count) const noexcept = 0;
  /// Of version 2.
  virtual IPluginCreator* getPluginCreator(AsciiChar const* name, AsciiChar const* version,
                                           AsciiChar const* pluginNamespace = "") noexcept = 0;
  virtual IPluginCreator* const* getPluginCreatorList(int32_t* count) const noexcept = 0;
};

}  // namespace nvinfer1

extern "C" TENSORRTAPI nvinfer1::IPluginRegistry* getPluginRegistry() noexcept;
/// That of the last builder or runtime that is still alive, or null.
extern "C" TENSORRTAPI nvinfer1::ILogger* getLogger() noexcept;

namespace nvinfer1 {

inline IPluginRegistry* getBuilderPluginRegistry(EngineCapability /*capability*/) noexcept {
  return ::getPluginRegistry();
}

template <class Creator>
class PluginRegistrar {
 public:
  PluginRegistrar() { ::getPluginRegistry()->registerCreator(mCreator, ""); }
  ~PluginRegistrar() { ::getPluginRegistry()->deregisterCreator(mCreator); }

 private:
  Creator mCreator{};
};

}  // namespace nvinfer1

#define REGISTER_TENSORRT_PLUGIN(name) \
  static nvinfer1::PluginRegistrar<name> pluginRegistrar##name {}
