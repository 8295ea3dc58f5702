// Engines and execution contexts.
#include <list>

#include "tensorrt/program.h"

namespace nvinfer1::test {
namespace {

class Running : public Program {
 protected:
  /// y = softmax(-x) over rows of 2, so that there is something between input and output.
  void define() {
    ITensor* x = network->addInput("x", DataType::kFLOAT, Dims2{-1, 2});
    ISoftMaxLayer* softmax =
        network->addSoftMax(*network->addUnary(*x, UnaryOperation::kNEG)->getOutput(0));
    softmax->setAxes(1 << 1);
    softmax->setName("softmax");
    mark(softmax);
    add_profile(Dims2{1, 2}, Dims2{2, 2});
  }
};

TEST_F(Running, EachProfileHasItsOwnRangeAndBindings) {
  define();
  add_profile(Dims2{5, 2}, Dims2{6, 2});
  ASSERT_TRUE(build());
  EXPECT_EQ(engine->getNbOptimizationProfiles(), 2);
  EXPECT_EQ(engine->getNbIOTensors(), 2);
  EXPECT_EQ(engine->getBindingIndex("y [profile 1]"), 3);
  EXPECT_EQ(shape_of(engine->getProfileShape("x", 1, OptProfileSelector::kMIN)), Shape({5, 2}));
  EXPECT_EQ(shape_of(engine->getTensorShape("y")), Shape({-1, 2}));
  EXPECT_FALSE(context->setInputShape("x", Dims2{5, 2}));
  EXPECT_TRUE(
      has_logged("in profile 0, input \"x\" takes shapes from [1, 2] to [2, 2], not [5, 2]"));

  ASSERT_TRUE(context->setOptimizationProfileAsync(1, nullptr));
  ASSERT_TRUE(context->setBindingDimensions(2, Dims2{5, 2}));
  EXPECT_EQ(shape_of(context->getBindingDimensions(3)), Shape({5, 2}));
  const DeviceArray x(Floats(10, 3));
  const DeviceArray y(Floats(10));
  void* bindings[] = {nullptr, nullptr, x.address(), y.address()};
  ASSERT_TRUE(context->executeV2(NV_TENSORRT_MAJOR == 8 ? bindings : bindings + 2));
  EXPECT_EQ(y.read(), Floats(10, 0.5));
  EXPECT_FALSE(context->setOptimizationProfile(2));
  EXPECT_TRUE(has_logged("no profile 2"));
}

TEST_F(Running, NothingRunsWithoutShapesAndAddresses) {
  define();
  ASSERT_TRUE(build());
  EXPECT_FALSE(context->allInputDimensionsSpecified());
  EXPECT_FALSE(context->enqueueV3(nullptr));
  EXPECT_TRUE(has_logged("\"x\" has no shape"));
  ASSERT_TRUE(context->setInputShape("x", Dims2{1, 2}));
  EXPECT_FALSE(context->enqueueV3(nullptr));
  EXPECT_TRUE(has_logged("\"x\" has no address"));
  EXPECT_FALSE(context->executeV2(nullptr));
  EXPECT_FALSE(context->setTensorAddress("z", nullptr));
  EXPECT_EQ(engine->getTensorShape(nullptr).nbDims, -1);
  EXPECT_EQ(engine->getBindingName(7), nullptr);
  EXPECT_EQ(engine->getTensorIOMode("z"), TensorIOMode::kNONE);
  EXPECT_TRUE(has_logged("there is no tensor \"z\", only \"x\", \"y\""));
  EXPECT_EQ(runtime->deserializeCudaEngine("junk", 4), nullptr);
  EXPECT_TRUE(has_logged("not a usable engine"));
  EXPECT_EQ(run({1, 1}), Floats({0.5, 0.5}));
}

TEST_F(Running, AnAllocatorServesAnOutputWhoseSizeDependsOnData) {
  struct Allocator final : IOutputAllocator {
    void* reallocateOutput(const char*, void*, uint64_t size, uint64_t) noexcept override {
      return array.emplace(std::vector<int32_t>(size / sizeof(int32_t))).address();
    }
    void notifyShape(const char*, const Dims& dims) noexcept override { shape = shape_of(dims); }

    std::optional<DeviceArray<int32_t>> array;
    Shape shape;
  } allocator;
  mark(network->addNonZero(*network->addInput("x", DataType::kFLOAT, Dims{1, {4}})));
  ASSERT_TRUE(build());
  const DeviceArray x(Floats{0, 7, 0, 7});
  context->setTensorAddress("x", x.address());
  context->setDebugSync(true);
  EXPECT_FALSE(context->enqueueV3(nullptr));
  EXPECT_TRUE(has_logged("set an output allocator"));
  ASSERT_TRUE(context->setOutputAllocator("y", &allocator));
  ASSERT_TRUE(context->enqueueV3(nullptr));
  EXPECT_EQ(allocator.shape, Shape({1, 2}));
  EXPECT_EQ(allocator.array->read(), std::vector<int32_t>({1, 3}));
}

TEST_F(Running, AProfilerHearsOfEachStep) {
  struct Profiler final : IProfiler {
    void reportLayerTime(const char* name, float /*milliseconds*/) override {
      names.emplace_back(name);
    }
    std::vector<std::string> names;
  } profiler;
  define();
  ASSERT_TRUE(build());
  context->setProfiler(&profiler);
  context->setInputShape("x", Dims2{1, 2});
  EXPECT_EQ(run({4, 4}), Floats({0.5, 0.5}));
  ASSERT_EQ(std::ssize(profiler.names), engine->getNbLayers());
  const Owned<IEngineInspector> inspector(engine->createEngineInspector());
  const std::string first = inspector->getLayerInformation(0, LayerInformationFormat::kJSON);
  EXPECT_NE(first.find(profiler.names.at(0)), std::string::npos) << first;
}

TEST_F(Running, MemoryMayBeTheCallers) {
  struct Pool final : IGpuAllocator {
    void* allocate(uint64_t size, uint64_t, AllocatorFlags) noexcept override {
      ++allocations;
      return blocks.emplace_back(std::vector<char>(size)).address();
    }
    bool deallocate(void* memory) noexcept override {
      return blocks.remove_if([&](const auto& block) { return block.address() == memory; }) == 1;
    }
#if NV_TENSORRT_MAJOR == 8
    void free(void* memory) noexcept override { deallocate(memory); }
#endif

    std::list<DeviceArray<char>> blocks;
    int allocations = 0;
  } pool;
  define();
  runtime->setGpuAllocator(&pool);
  ASSERT_TRUE(build());
  const DeviceArray shared(std::vector<char>(engine->getDeviceMemorySize()));
  std::vector<int> allocations;
  for (void* memory : {static_cast<void*>(nullptr), shared.address()}) {
    context.reset(engine->createExecutionContextWithoutDeviceMemory());
    context->setDeviceMemory(memory);
    context->setInputShape("x", Dims2{2, 2});
    pool.allocations = 0;
    EXPECT_EQ(run({1, 1, 2, 2}), Floats(4, 0.5));
    allocations.push_back(pool.allocations);
  }
  EXPECT_EQ(allocations[1], allocations[0] - 1);
  context.reset();
  engine.reset();
  EXPECT_TRUE(pool.blocks.empty());
}

TEST_F(Running, EnginesPassToAndFromIngotsOwnInterface) {
  define();
  ASSERT_TRUE(build());
  const std::span bytes(static_cast<const std::byte*>(plan->data()), plan->size());
  EXPECT_EQ(ingot::load(bytes).inputs().at(0).max_shape, Shape({2, 2}));

  ingot::Network own;
  own.add_output("y", own.add("Neg", {own.add_input("x", ingot::DataType::float32, {"n"})}));
  std::ostringstream saved;
  ingot::build(own, {.opt_level = 0}).save(saved);
  engine.reset(runtime->deserializeCudaEngine(saved.str().data(), saved.str().size()));
  context.reset(engine->createExecutionContext());
  ASSERT_TRUE(context->setInputShape("x", Dims{1, {3}}));
  EXPECT_EQ(run({1, 2, 3}), Floats({-1, -2, -3}));
}

}  // namespace
}  // namespace nvinfer1::test
