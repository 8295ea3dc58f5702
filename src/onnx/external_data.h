// Tensors whose elements lie in files beside the model.
#pragma once

#include <set>

#include "onnx/proto.h"

namespace ingot::onnx {

/// Opens files below `folder`, and refuses names that lead out of it.
ExternalFiles files_below(const std::filesystem::path& folder);

bool is_external(std::string_view tensor);

/// The elements of the tensor with this message, if it is external.
/// `byte_count` stands in for a length that the message leaves out.
std::optional<SharedBytes> external_bytes(std::string_view tensor, size_t byte_count,
                                          const ExternalFiles& files);

/// The files that hold the model's external weights.
std::set<std::string> external_locations(const ModelProto& model);

}  // namespace ingot::onnx
