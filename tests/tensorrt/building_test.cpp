// Networks, parsers and calibrators. tests/python/test_tensorrt_layers.py checks each layer's sums.
#include <cmath>

#include "tensorrt/program.h"

namespace nvinfer1::test {
namespace {

using Building = Program;

/// y = -x + 1, and the position of each row's largest x.
ingot::Network negating_model() {
  ingot::Network model;
  const auto x = model.add_input("x", ingot::DataType::float32, {1, 2});
  const float one = 1;
  const auto negated = model.add("Neg", {x}, {}, "negate");
  model.add_output(
      "y", model.add("Add", {negated, model.add_constant({ingot::DataType::float32, {}, &one})}));
  model.add_output("largest", model.add("ArgMax", {x}, {{"axis", int64_t{1}}}));
  return model;
}

TEST_F(Building, ShapesFollowTheSetters) {
  ITensor* x = network->addInput("x", DataType::kFLOAT, Dims4{1, 2, 8, 8});
  const Floats kernel(4 * 9, 1);
  IConvolutionLayer* conv = network->addConvolutionNd(*x, 4, DimsHW{3, 3}, weights_of(kernel), {});
  EXPECT_EQ(shape_of(conv->getOutput(0)->getDimensions()), Shape({1, 4, 6, 6}));
  IPoolingLayer* pool = network->addPooling(*conv->getOutput(0), PoolingType::kMAX, DimsHW{2, 2});
  pool->setStride(DimsHW{2, 2});
  EXPECT_EQ(shape_of(pool->getOutput(0)->getDimensions()), Shape({1, 4, 3, 3}));
  conv->setPaddingNd(DimsHW{1, 1});
  conv->setNbGroups(2);
  EXPECT_EQ(shape_of(pool->getOutput(0)->getDimensions()), Shape({1, 4, 4, 4}));
  EXPECT_EQ(shape_of(conv->getStrideNd()), Shape({1, 1}));
  EXPECT_EQ(dynamic_cast<IPoolingLayer*>(network->getLayer(1)), pool);
  mark(pool);
  ASSERT_TRUE(build());
  EXPECT_EQ(run(Floats(128, 1)), Floats(64, 9));
}

TEST_F(Building, NamesTheLayerThatIsWrong) {
  ITensor* x = network->addInput("x", DataType::kFLOAT, Dims4{1, 2, 8, 8});
  const Floats kernel(5);
  IConvolutionLayer* conv = network->addConvolutionNd(*x, 4, DimsHW{3, 3}, weights_of(kernel), {});
  conv->setName("stem");
  mark(conv);
  EXPECT_FALSE(build());
  EXPECT_TRUE(has_logged("layer \"stem\": its kernel has 5 values, but needs 72"));
  conv->setNbGroups(3);
  EXPECT_EQ(conv->getOutput(0)->getDimensions().nbDims, -1);
  EXPECT_TRUE(has_logged("3 groups do not divide"));
  conv->setInput(0, *conv->getOutput(0));
  EXPECT_FALSE(build());
  EXPECT_TRUE(has_logged("feeds itself"));
  ITensor* missing[] = {x, nullptr};
  EXPECT_EQ(network->addConcatenation(missing, 2), nullptr);
  EXPECT_EQ(network->addInput(nullptr, DataType::kFLOAT, Dims2{1, 1}), nullptr);
  EXPECT_EQ(network->addInput("z", DataType::kFLOAT, Dims{99, {}}), nullptr);
  EXPECT_TRUE(has_logged("is null\na name is null\nDims has 99 axes"));
}

TEST_F(Building, ASettingThatCannotBeServedFailsTheBuild) {
  ASSERT_TRUE(parse(negating_model()));
  ASSERT_EQ(network->getLayer(0)->getType(), LayerType::kUNARY);
  static_cast<IUnaryLayer*>(network->getLayer(0))->setOperation(UnaryOperation::kEXP);
  EXPECT_TRUE(has_logged("layer \"negate\" is parsed"));
  EXPECT_FALSE(build());
  EXPECT_TRUE(has_logged("a setting was refused"));
}

TEST_F(Building, RefusesOtherFormatsAndTheDla) {
  ASSERT_TRUE(parse(negating_model()));
  config->setDefaultDeviceType(DeviceType::kDLA);
  EXPECT_FALSE(build());
  EXPECT_TRUE(has_logged("kGPU_FALLBACK"));
  config->setFlag(BuilderFlag::kGPU_FALLBACK);
  EXPECT_TRUE(build());
  network->getInput(0)->setAllowedFormats(1U << static_cast<int>(TensorFormat::kHWC8));
  EXPECT_FALSE(build());
  EXPECT_TRUE(has_logged("linear format"));
}

TEST_F(Building, AParsedModelTakesAnotherBatchNewNamesAndMoreLayers) {
  ASSERT_TRUE(parse(negating_model()));
  EXPECT_EQ(network->getOutput(1)->getType(),
            NV_TENSORRT_MAJOR == 8 ? DataType::kINT32 : DataType(8));
  network->unmarkOutput(*network->getOutput(1));
  network->getInput(0)->setDimensions(Dims2{-1, 2});
  ITensor* result = network->getOutput(0);
  EXPECT_EQ(shape_of(result->getDimensions()), Shape({-1, 2}));
  network->unmarkOutput(*result);
  mark(network->addActivation(*result, ActivationType::kRELU));  // It takes the model's name.
  add_profile(Dims2{1, 2}, Dims2{4, 2});
  ASSERT_TRUE(build());
  ASSERT_TRUE(context->setInputShape("x", Dims2{2, 2}));
  EXPECT_EQ(run({-1, 5, 0.5, -3}), Floats({2, 0, 0.5, 4}));
}

TEST_F(Building, InputsAndOutputsMayBeFp16) {
  ASSERT_TRUE(parse(negating_model()));
  network->unmarkOutput(*network->getOutput(1));
  network->getInput(0)->setType(DataType::kHALF);
  network->getOutput(0)->setType(DataType::kHALF);
  ASSERT_TRUE(build());
  EXPECT_EQ(engine->getTensorDataType("y"), DataType::kHALF);
  const DeviceArray<uint16_t> x({0x4000, 0xBC00});  // 2 and -1
  const DeviceArray<uint16_t> y({0, 0});
  void* bindings[] = {x.address(), y.address()};
  ASSERT_TRUE(context->executeV2(bindings));
  EXPECT_EQ(y.read(), std::vector<uint16_t>({0xBC00, 0x4000}));
}

TEST_F(Building, TheParserSaysWhatIsWrong) {
  const Owned<nvonnxparser::IParser> parser(nvonnxparser::createParser(*network, logger));
  EXPECT_FALSE(parser->parse("junk", 4));
  EXPECT_FALSE(parser->parseFromFile("absent.onnx", 2));
  ASSERT_EQ(parser->getNbErrors(), 2);
  EXPECT_EQ(parser->getError(0)->code(), nvonnxparser::ErrorCode::kMODEL_DESERIALIZE_FAILED);
  EXPECT_TRUE(has_logged(parser->getError(1)->desc()));
  EXPECT_EQ(network->getNbLayers(), 0);
  EXPECT_TRUE(parser->supportsOperator("Conv"));
  EXPECT_FALSE(parser->supportsOperator("Unheard"));
}

TEST_F(Building, ItsPartsMayBeFreedInAnyOrder) {
  mark(network->addUnary(*network->addInput("x", DataType::kFLOAT, Dims2{-1, 1}),
                         UnaryOperation::kNEG));
  add_profile(Dims2{1, 1}, Dims2{2, 1});
  builder.reset(createInferBuilder(logger));
  ASSERT_TRUE(build());
  builder.release()->destroy();
  network.reset();
  runtime.reset();
  engine.reset();
  ASSERT_TRUE(context->setInputShape("x", Dims2{1, 1}));
  EXPECT_EQ(run({3}), Floats{-3});
}

class Samples final : public IInt8EntropyCalibrator2 {
 public:
  int32_t getBatchSize() const override { return 1; }
  bool getBatch(void* bindings[], const char* names[], int32_t count) override {
    EXPECT_EQ(std::string(names[count - 1]), "x");
    batch_.emplace(values(batches));
    bindings[0] = batch_->address();
    return ++batches <= 8;
  }
  const void* readCalibrationCache(size_t& length) override {
    length = cache.size();
    return cache.empty() ? nullptr : cache.data();
  }
  void writeCalibrationCache(const void* data, size_t length) override {
    cache.assign(static_cast<const char*>(data), length);
  }

  static Floats values(int seed) {
    Floats x(16 * 8 * 8);
    for (size_t i = 0; i < x.size(); ++i) x[i] = std::sin(static_cast<float>(i * (seed + 1)));
    return x;
  }

  int batches = 0;
  std::string cache;

 private:
  std::optional<DeviceArray<>> batch_;
};

TEST_F(Building, Int8TakesBatchesACacheOrRanges) {
  ITensor* x = network->addInput("x", DataType::kFLOAT, Dims4{1, 16, 8, 8});
  const Floats kernel = Samples::values(99);
  mark(network->addConvolutionNd(*x, 16, DimsHW{2, 2}, weights_of(kernel), {}));
  ASSERT_TRUE(build());
  const Floats exact = run(Samples::values(3));
  const auto error = [&] {
    const Floats rounded = run(Samples::values(3));
    float worst = 0;
    for (size_t i = 0; i < exact.size(); ++i)
      worst = std::max(worst, std::abs(rounded.at(i) - exact[i]));
    return worst;
  };
  config->setFlag(BuilderFlag::kINT8);
  EXPECT_FALSE(build());
  EXPECT_TRUE(has_logged("needs a calibrator"));

  Samples samples;
  config->setInt8Calibrator(&samples);
  for (int round = 0; round < 2; ++round) {
    ASSERT_TRUE(build());
    EXPECT_EQ(samples.batches, 9);
    EXPECT_GT(error(), 1e-4);
    EXPECT_LT(error(), 0.2);
  }
  ASSERT_TRUE(x->setDynamicRange(-0.01F, 0.01F));
  ASSERT_TRUE(build());
  EXPECT_GT(error(), 0.4);
}

#if NV_TENSORRT_MAJOR == 8
TEST_F(Building, AnImplicitBatchIsLeftOutOfShapesAndAxes) {
  network.reset(builder->createNetworkV2(0));
  ITensor* x = network->addInput("x", DataType::kFLOAT, Dims3{1, 1, 2});
  const Floats extra{10, 20};
  ITensor* parts[] = {x, network->addConstant(Dims3{1, 1, 2}, weights_of(extra))->getOutput(0)};
  ITensor* joined = network->addConcatenation(parts, 2)->getOutput(0);
  EXPECT_EQ(shape_of(joined->getDimensions()), Shape({2, 1, 2}));
  const Floats kernel{1, 2, 3, 4};
  mark(network->addFullyConnected(*joined, 1, weights_of(kernel), {}));
  builder->setMaxBatchSize(3);
  ASSERT_TRUE(build());
  EXPECT_EQ(engine->getMaxBatchSize(), 3);
  EXPECT_EQ(shape_of(engine->getBindingDimensions(1)), Shape({1, 1, 1}));

  const DeviceArray given(Floats{1, 1, 2, 0, 9, 9});
  const DeviceArray result(Floats(3));
  void* bindings[] = {given.address(), result.address()};
  ASSERT_TRUE(context->execute(2, bindings));
  EXPECT_EQ(result.read(), Floats({113, 112, 0}));
  EXPECT_FALSE(context->enqueue(4, bindings, nullptr, nullptr));
  EXPECT_TRUE(has_logged("takes 1 to 3"));
  network.reset(builder->createNetworkV2(0));
  EXPECT_FALSE(parse(negating_model()));
  EXPECT_TRUE(has_logged("kEXPLICIT_BATCH"));
}
#endif

}  // namespace
}  // namespace nvinfer1::test
