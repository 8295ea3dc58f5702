#include "ingot/plugin_abi.h"
#include "tensorrt/offset_plugins.h"
#include "tensorrt/program.h"

namespace nvinfer1::test {
namespace {

using PlainCreator = CreatorV2<PlainOffset>;
using ExtCreator = CreatorV2<ExtOffset>;
using IoCreator = CreatorV2<IoOffset>;
using DynamicCreator = CreatorV2<DynamicOffset>;
REGISTER_TENSORRT_PLUGIN(PlainCreator);
REGISTER_TENSORRT_PLUGIN(ExtCreator);
REGISTER_TENSORRT_PLUGIN(IoCreator);
REGISTER_TENSORRT_PLUGIN(DynamicCreator);
REGISTER_TENSORRT_PLUGIN(CreatorV3);

/// A model with one node of this type. Writing it takes a plugin, though none that computes.
ingot::Network model_with(const char* op_type) {
  static const IngotFieldDeclaration fields[] = {{"amount", INGOT_FIELD_FLOAT, 0},
                                                 {"kept", INGOT_FIELD_INT, 0}};
  const auto stub = std::make_shared<const IngotPlugin>(
      IngotPlugin{.abi_version = 1,
                  .name = op_type,
                  .field_count = 2,
                  .fields = fields,
                  .create = [](auto...) { return 0; },
                  .destroy = [](void*) {},
                  .infer =
                      [](const void*, IngotInference* rule, IngotPluginError*) {
                        rule->add_output(rule, 1, 2, rule->inputs[0].shape);
                        return 0;
                      },
                  .run_cpu = [](auto...) { return 1; }});
  ingot::Network model({stub});
  const auto x = model.add_input("x", ingot::DataType::float32, {"n", 3});
  model.add_output("y", model.add(op_type, {x}, {{"amount", 10.0F}, {"kept", int64_t{2}}}));
  return model;
}

class Plugins : public Program, public testing::WithParamInterface<const char*> {
 protected:
  void SetUp() override {
    if (builder->platformHasFastFp16()) GTEST_SKIP() << "these plugins compute in host memory";
    add_profile(Dims2{1, 3}, Dims2{300, 3});
  }

  void TearDown() override {
    network.reset();
    engine.reset();
    context.reset();
    EXPECT_EQ(live_plugins, 0);
    EXPECT_EQ(initialized_plugins, 0);
  }

  /// The program's own plugin is destroyed at once.
  ILayer* add_plugin(float amount) {
    ITensor* x = network->addInput("x", DataType::kFLOAT, Dims2{-1, 3});
    const int32_t kept = 2;
    const PluginField list[] = {{"amount", &amount}, {"kept", &kept}};
    const PluginFieldCollection fields{2, list};
    if (!is_version_2()) {
      auto* creator =
          static_cast<IPluginCreatorV3One*>(getPluginRegistry()->getCreator(GetParam(), "1"));
      const Owned<IPluginV3> plugin(creator->createPlugin("own", &fields, TensorRTPhase::kBUILD));
      return network->addPluginV3(&x, 1, nullptr, 0, *plugin);
    }
    IPluginV2* plugin =
        getPluginRegistry()->getPluginCreator(GetParam(), "1")->createPlugin("own", &fields);
    ILayer* layer = network->addPluginV2(&x, 1, *plugin);
    plugin->destroy();
    return layer;
  }

  void expect_offsets() {
    ASSERT_TRUE(context->setInputShape("x", Dims2{2, 3}));
    EXPECT_EQ(run({1, 2, 3, 4, 5, 6}), Floats({11, 12, 14, 15}));
    ASSERT_TRUE(context->setInputShape("x", Dims2{300, 3}));
    EXPECT_EQ(run(Floats(900, 1)), Floats(600, 11));
  }

  static bool is_version_2() { return GetParam() != std::string(OffsetV3::name); }
  static std::string title() {
    return std::string("plugin \"") + GetParam() + "\" version \"1\": ";
  }
};

TEST_P(Plugins, RunAfterTheyHaveBeenSerialised) {
  ILayer* layer = add_plugin(10);
  EXPECT_EQ(shape_of(layer->getOutput(0)->getDimensions()), Shape({-1, 2}));
  mark(layer);
  ASSERT_TRUE(build());
  network.reset();
  expect_offsets();
  const int before = live_plugins;
  const Owned<IExecutionContext> first =
      std::exchange(context, Owned<IExecutionContext>(engine->createExecutionContext()));
  expect_offsets();
  EXPECT_EQ(live_plugins, before + 1) << "each context has a clone";
}

TEST_P(Plugins, ServeTheNodesOfAnOnnxModel) {
  ASSERT_TRUE(parse(model_with(GetParam())));
  ASSERT_TRUE(build());
  expect_offsets();
}

TEST_P(Plugins, AreNamedWhenTheyFail) {
  mark(add_plugin(Offset::failing_amount));
  ASSERT_TRUE(build());
  context->setInputShape("x", Dims2{1, 3});
  EXPECT_EQ(run({1, 2, 3}), Floats());
  EXPECT_TRUE(has_logged(title() + "its enqueue has failed, with the status 7"));
}

TEST_P(Plugins, CannotWriteMoreThanTheyPromised) {
  if (!is_version_2()) GTEST_SKIP() << "only version 2 writes its own bytes";
  mark(add_plugin(Offset::overrunning_amount));
  EXPECT_FALSE(build());
  EXPECT_TRUE(has_logged(
      title() + "its getSerializationSize promises 16 bytes, but its serialize writes at least"));
}

TEST_P(Plugins, NeedTheirCreatorsOnceTheNetworkIsGone) {
  mark(add_plugin(10));
  IPluginCreatorInterface* creator = getPluginRegistry()->getCreator(GetParam(), "1");
  ASSERT_TRUE(getPluginRegistry()->deregisterCreator(*creator));
  EXPECT_TRUE(build());
  expect_offsets();
  network.reset();
  EXPECT_EQ(runtime->deserializeCudaEngine(plan->data(), plan->size()), nullptr);
  EXPECT_TRUE(has_logged(title() + "no creator is registered"));
  EXPECT_TRUE(getPluginRegistry()->registerCreator(*creator, ""));
  EXPECT_FALSE(getPluginRegistry()->registerCreator(*creator, ""));
}

INSTANTIATE_TEST_SUITE_P(EachForm, Plugins,
                         testing::Values(PlainOffset::name, ExtOffset::name, IoOffset::name,
                                         DynamicOffset::name, OffsetV3::name),
                         [](const auto& form) { return form.param; });

}  // namespace
}  // namespace nvinfer1::test
