// Ingot does not read UFF models. NVIDIA's samples for version 8 only name this parser.
#pragma once

#include <cstdio>

namespace nvuffparser {

class IUffParser;

inline IUffParser* createUffParser() noexcept {
  std::fputs("ingot: error: there is no parser for UFF; convert the model to ONNX\n", stderr);
  return nullptr;
}

inline void shutdownProtobufLibrary() noexcept {}

}  // namespace nvuffparser
