// Copies of ONNX models that can stand alone, or be a part of another model.
#pragma once

#include "onnx/proto.h"

namespace ingot::onnx {

using NewNames = std::map<std::string, std::string>;

/// The model with the elements of its external tensors inside.
std::string with_external_data_inside(std::string_view model, const ExternalFiles& files);

/// Appends the model's nodes, weights and functions to `host`, which is a model too. Its inputs
/// and outputs become inner tensors. Each node keeps its opset, in a field that only Ingot reads.
void embed_model(std::string_view model, const NewNames& new_names, std::string& host);

/// The names that the main graph defines or takes as inputs.
std::set<std::string> names_in_main_graph(const ModelProto& model);

}  // namespace ingot::onnx
