// Ingot does not read Caffe's models. NVIDIA's samples for version 8 only name this parser.
#pragma once

#include <cstdio>

namespace nvcaffeparser1 {

class ICaffeParser;

inline ICaffeParser* createCaffeParser() noexcept {
  std::fputs("ingot: error: there is no parser for Caffe; convert the model to ONNX\n", stderr);
  return nullptr;
}

inline void shutdownProtobufLibrary() noexcept {}

}  // namespace nvcaffeparser1
