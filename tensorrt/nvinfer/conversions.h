// Between the types of TensorRT's headers and Ingot's. This folder is compiled for each version.
#pragma once

#include "NvInfer.h"
#include "core/network.h"

namespace ingot::tensorrt {

namespace nv = nvinfer1;

constexpr nv::Dims invalid_dims{-1, {}};

/// Each throws for what the other side has no value for.
Sizes from_nv(const nv::Dims& dims);
DataType from_nv(nv::DataType type);
Weights from_nv(const nv::Weights& weights);
std::string from_nv(const char* text);
nv::Dims to_nv(const Sizes& sizes);
nv::DataType to_nv(DataType type);

Sizes& selected(ShapeRange& range, nv::OptProfileSelector select);
Allocator allocator_of(nv::IGpuAllocator* allocator);
nv::IHostMemory* new_host_memory(std::string bytes);

}  // namespace ingot::tensorrt
