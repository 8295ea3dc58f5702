// The objects of the C++ interface that several files make or unwrap.
#pragma once

#include "core/engine.h"
#include "nvinfer/reporter.h"

namespace ingot::tensorrt {

/// Each is made when it is first asked for, and lives as long as its network.
nv::ITensor* facade_of(NetworkTensor* tensor, const Reporter& reporter);
nv::ILayer* facade_of(Layer& layer, const Reporter& reporter);
NetworkTensor* unwrap(nv::ITensor* tensor);

nv::INetworkDefinition* new_network(nv::NetworkDefinitionCreationFlags flags,
                                    const Reporter& reporter);
NetworkDefinition& unwrap(nv::INetworkDefinition& network);
const Reporter& reporter_of(nv::INetworkDefinition& network);

nv::ICudaEngine* new_engine(std::shared_ptr<const CudaEngine> engine, const Reporter& reporter);
nv::IExecutionContext* new_context(const nv::ICudaEngine& facade,
                                   std::shared_ptr<const CudaEngine> engine,
                                   const Reporter& reporter);

}  // namespace ingot::tensorrt
