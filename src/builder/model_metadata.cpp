// `read_model_metadata`.
#include "core/file.h"
#include "core/file_watch.h"
#include "ingot/model_info.h"
#include "onnx/proto.h"
#include "onnx/wire.h"

namespace ingot {
namespace {

// The numbers are onnx.proto's.
// clang-format off
namespace model_field {
enum : uint32_t { producer_name = 2, domain = 4, version = 5, doc = 6, graph = 7, property = 14 };
}
namespace graph_field { enum : uint32_t { name = 2, doc = 10 }; }
namespace property_field { enum : uint32_t { key = 1, value = 2 }; }
// clang-format on

void read_graph_texts(std::string_view graph, ModelMetadata& metadata) {
  for_each_field(graph, [&](WireField& field) {
    if (field.number() == graph_field::name) metadata.graph_name = field.string();
    if (field.number() == graph_field::doc) metadata.graph_description = field.string();
  });
}

void read_property(std::string_view property, ModelMetadata& metadata) {
  std::string key;
  std::string value;
  for_each_field(property, [&](WireField& field) {
    if (field.number() == property_field::key) key = field.string();
    if (field.number() == property_field::value) value = field.string();
  });
  metadata.properties[key] = value;
}

}  // namespace

ModelMetadata read_model_metadata(std::span<const std::byte> model) {
  ModelMetadata metadata;
  const onnx::ModelProto proto = onnx::parse_model(as_text(model));
  for (const auto* values : {&proto.outputs, &proto.inputs}) {
    for (const onnx::ValueProto& value : *values) {
      std::vector<std::string>& names = metadata.axis_names[value.name];
      names.clear();
      if (!value.shape) continue;
      for (const auto& axis : *value.shape) names.push_back(axis.name);
    }
  }
  for_each_field(as_text(model), [&](WireField& field) {
    switch (field.number()) {
      case model_field::producer_name: metadata.producer_name = field.string(); break;
      case model_field::domain: metadata.domain = field.string(); break;
      case model_field::version: metadata.version = field.integer(); break;
      case model_field::doc: metadata.description = field.string(); break;
      case model_field::graph: read_graph_texts(field.bytes(), metadata); break;
      case model_field::property: read_property(field.bytes(), metadata); break;
      default: break;
    }
  });
  return metadata;
}

ModelMetadata read_model_metadata(const std::filesystem::path& model) {
  return watching_files([&] {
    const SharedBytes content = File::open(model).map();
    return read_model_metadata(std::as_bytes(std::span(content.bytes)));
  });
}

}  // namespace ingot
