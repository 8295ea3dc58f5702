#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <utility>

#include "core/tensors.h"
#include "ingot/ingot_c.h"

namespace ingot {
namespace {

testing::AssertionResult fails_with(IngotStatus status, IngotStatus code,
                                    const std::string& cause) {
  const std::string message = ingot_last_error();
  if (status == code && message.find(cause) != std::string::npos)
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << "status " << status << ": " << message;
}

/// An engine on the CPU for x of shape [n, 2]: output 0 is softmax(x + 1), and output 1 NonZero(x).
class CInterface : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(ingot_options_create(&options), INGOT_OK);
    ASSERT_EQ(ingot_options_set(options, "device", "cpu"), INGOT_OK);
    ASSERT_EQ(ingot_options_set(options, "opt_level", "0"), INGOT_OK);
    ASSERT_EQ(ingot_network_create(nullptr, &network), INGOT_OK);
    const int64_t dynamic[] = {-1, 2};
    const float one = 1;
    const IngotArray scalar{sizeof scalar, INGOT_FLOAT32, INGOT_HOST, 0, nullptr, &one};
    IngotValue terms[2];
    ASSERT_EQ(ingot_network_add_input(network, "x", INGOT_FLOAT32, 2, dynamic, &terms[0]),
              INGOT_OK);
    ASSERT_EQ(ingot_network_add_constant(network, &scalar, &terms[1]), INGOT_OK);
    const IngotValue sum = add({sizeof(IngotNode), "Add", nullptr, 2, terms});
    const int64_t last = 1;
    const IngotAttribute axis{"axis", INGOT_ATTRIBUTE_INT, 1, &last};
    ingot_network_add_output(network, "y",
                             add({sizeof(IngotNode), "Softmax", "soft", 1, &sum, 1, &axis}));
    ingot_network_add_output(network, "where",
                             add({sizeof(IngotNode), "NonZero", nullptr, 1, terms}));
  }

  void TearDown() override {
    ingot_engine_destroy(engine);
    ingot_context_destroy(context);
    ingot_network_destroy(network);
    ingot_options_destroy(options);
  }

  IngotValue add(const IngotNode& node) {
    IngotValue result = 0;
    EXPECT_EQ(ingot_network_add_node(network, &node, 1, &result), INGOT_OK) << ingot_last_error();
    return result;
  }

  void bind() {
    if (engine == nullptr) ingot_build_network(network, options, &engine);
    ASSERT_EQ(ingot_context_create(engine, &context), INGOT_OK) << ingot_last_error();
    const int64_t shape[] = {2, 2};
    const IngotArray array{sizeof array, INGOT_FLOAT32, INGOT_HOST, 2, shape, x.data()};
    ingot_context_set_input(context, 0, &array);
    ingot_context_set_output(context, 0, y.data(), sizeof y, INGOT_HOST);
    const auto provide = [](void* user, size_t, size_t, const int64_t*, size_t bytes) -> void* {
      auto& list = *static_cast<Ints*>(user);
      list.resize(bytes / sizeof(int64_t));
      return list.data();
    };
    ingot_context_set_output_provider(context, 1, provide, &where, INGOT_HOST);
  }

  IngotOptions* options = nullptr;
  IngotNetwork* network = nullptr;
  IngotEngine* engine = nullptr;
  IngotContext* context = nullptr;
  std::array<float, 4> x{0, 0, 3, 3};
  std::array<float, 4> y{};
  Ints where;
};

TEST_F(CInterface, BuildsSavesLoadsAndRuns) {
  const int64_t least[] = {1, 2};
  const int64_t most[] = {8, 2};
  ASSERT_EQ(ingot_options_set_shape(options, "x", 2, least, least, most), INGOT_OK);
  ASSERT_EQ(ingot_build_network(network, options, &engine), INGOT_OK);
  std::string bytes;
  const auto append = [](void* user, const void* data, size_t count) {
    static_cast<std::string*>(user)->append(static_cast<const char*>(data), count);
    return 0;
  };
  ASSERT_EQ(ingot_engine_save(engine, append, &bytes), INGOT_OK);
  ingot_engine_destroy(engine);
  ASSERT_EQ(ingot_load_memory(bytes.data(), bytes.size(), options, &engine), INGOT_OK);
  IngotTensorInfo info{sizeof info};
  ASSERT_EQ(ingot_engine_input(engine, 0, &info), INGOT_OK);
  EXPECT_EQ(Ints({info.shape[0], info.max_shape[0]}), Ints({-1, 8}));
  EXPECT_EQ(ingot_engine_output_count(engine), 2U);
  EXPECT_STREQ(ingot_engine_device(engine), "cpu");

  bind();
  ASSERT_EQ(ingot_context_output(context, 1, &info), INGOT_OK);
  EXPECT_EQ(info.shape[1], -1);
  ASSERT_EQ(ingot_context_run(context), INGOT_OK) << ingot_last_error();
  EXPECT_EQ(y, (std::array{0.5F, 0.5F, 0.5F, 0.5F}));
  EXPECT_EQ(where, Ints({1, 1, 0, 1}));
  x = {0, 0, 0, 200};  // The next run reads the array again.
  ASSERT_EQ(ingot_context_enqueue(context, nullptr), INGOT_OK);
  ASSERT_EQ(ingot_context_output(context, 1, &info), INGOT_OK);
  EXPECT_EQ(info.shape[1], 1);
  EXPECT_EQ(y[3], 1);
}

TEST_F(CInterface, EachFailureHasItsCodeAndItsCause) {
  EXPECT_TRUE(fails_with(ingot_options_set(options, "precison", "fp16"), INGOT_INVALID_ARGUMENT,
                         "\"precision\""));
  EXPECT_TRUE(
      fails_with(ingot_options_set(options, "threads", "2x"), INGOT_INVALID_ARGUMENT, "a number"));
  EXPECT_TRUE(
      fails_with(ingot_build_memory("junk", 4, options, &engine), INGOT_BUILD_FAILED, "ONNX"));
  EXPECT_TRUE(fails_with(ingot_load_file("absent", options, &engine), INGOT_LOAD_FAILED, "absent"));
  EXPECT_TRUE(fails_with(ingot_build_file(nullptr, options, &engine), INGOT_INVALID_ARGUMENT,
                         "the path is null"));
  EXPECT_EQ(engine, nullptr);
  EXPECT_TRUE(fails_with(ingot_network_add_output(network, "z", 99), INGOT_INVALID_ARGUMENT,
                         "no value 99"));

  bind();
  IngotTensorInfo info{};
  EXPECT_TRUE(
      fails_with(ingot_engine_input(engine, 0, &info), INGOT_INVALID_ARGUMENT, "struct_size of 0"));
  EXPECT_TRUE(fails_with(ingot_context_set_output(context, 2, nullptr, 0, INGOT_HOST),
                         INGOT_INVALID_ARGUMENT, "2 outputs"));
  EXPECT_TRUE(fails_with(
      ingot_engine_save(engine, [](auto...) { return 1; }, nullptr), INGOT_SAVE_FAILED, "writer"));
  ingot_context_cancel(context);
  EXPECT_TRUE(fails_with(ingot_context_run(context), INGOT_RUN_FAILED, "cancelled"));
  ingot_context_set_output(context, 0, y.data(), 4, INGOT_HOST);
  EXPECT_TRUE(fails_with(ingot_context_run(context), INGOT_RUN_FAILED, "needs 16 bytes"));
  EXPECT_TRUE(fails_with(ingot_context_run(nullptr), INGOT_INVALID_ARGUMENT, "context is null"));
}

TEST_F(CInterface, WorksInTheCallersMemory) {
  ingot_options_set(options, "threads", "1");  // Each has a workspace.
  bind();
  size_t bytes = 0;
  ASSERT_EQ(ingot_context_working_bytes(context, &bytes), INGOT_OK);
  alignas(256) std::array<char, 1 << 16> memory{};
  ASSERT_LT(bytes, memory.size());
  EXPECT_TRUE(fails_with(ingot_context_set_working_memory(context, &memory[1], bytes),
                         INGOT_RUN_FAILED, "aligned"));
  ingot_context_set_working_memory(context, memory.data(), 1);
  EXPECT_TRUE(fails_with(ingot_context_run(context), INGOT_RUN_FAILED, "these shapes need"));
  ingot_context_set_working_memory(context, memory.data(), bytes);
  ASSERT_EQ(ingot_context_run(context), INGOT_OK);
  EXPECT_EQ(y[0], 0.5F);
  const auto is_written = [](char byte) { return byte != 0; };
  EXPECT_TRUE(std::any_of(memory.begin(), memory.begin() + bytes, is_written));
  EXPECT_TRUE(std::none_of(memory.begin() + bytes, memory.end(), is_written));
}

TEST_F(CInterface, CopiesThroughADevicesMemoryAndUsesItAgain) {
  IngotDevice* device = nullptr;
  EXPECT_TRUE(fails_with(ingot_device_open("tpu", &device), INGOT_LOAD_FAILED, "no device called"));
  ASSERT_EQ(ingot_device_open(ingot_gpu_count() > 0 ? "cuda" : "cpu", &device), INGOT_OK);
  const std::string sent = "there and back";
  std::string received(sent.size(), ' ');
  void* first = nullptr;
  void* second = nullptr;
  ASSERT_EQ(ingot_device_allocate(device, sent.size(), &first), INGOT_OK);
  ASSERT_EQ(ingot_device_allocate(device, sent.size(), &second), INGOT_OK);
  const auto copy = [&](void* to, int32_t to_location, const void* from, int32_t from_location) {
    return ingot_device_copy(device, to, to_location, from, from_location, sent.size());
  };
  EXPECT_EQ(copy(first, INGOT_DEVICE, sent.data(), INGOT_HOST), INGOT_OK);
  EXPECT_EQ(copy(second, INGOT_DEVICE, first, INGOT_DEVICE), INGOT_OK);
  EXPECT_EQ(copy(received.data(), INGOT_HOST, second, INGOT_DEVICE), INGOT_OK);
  EXPECT_EQ(received, sent);
  EXPECT_EQ(copy(received.data(), INGOT_HOST, sent.data(), INGOT_HOST), INGOT_INVALID_ARGUMENT);
  ingot_device_free(device, first);
  ASSERT_EQ(ingot_device_allocate(device, sent.size(), &second), INGOT_OK);
  EXPECT_EQ(second, first);
  ingot_device_destroy(device);
}

TEST_F(CInterface, TakesMemoryFromTheCallersAllocator) {
  struct Tally {
    int live = 0;
    bool is_full = false;
  } tally;
  const IngotAllocator allocator{sizeof allocator, &tally,
                                 [](void* user, size_t bytes, size_t alignment) -> void* {
                                   auto& own = *static_cast<Tally*>(user);
                                   if (own.is_full) return nullptr;
                                   ++own.live;
                                   return operator new(bytes, std::align_val_t(alignment));
                                 },
                                 [](void* user, void* memory) {
                                   --static_cast<Tally*>(user)->live;
                                   operator delete(memory, std::align_val_t(256));
                                 }};
  ASSERT_EQ(ingot_options_set_allocator(options, &allocator), INGOT_OK);
  bind();
  tally.is_full = true;
  EXPECT_TRUE(fails_with(ingot_context_run(context), INGOT_RUN_FAILED, "no room"));
  tally.is_full = false;
  ASSERT_EQ(ingot_context_run(context), INGOT_OK);
  EXPECT_GT(tally.live, 0);
  ingot_engine_destroy(std::exchange(engine, nullptr));
  ingot_context_destroy(std::exchange(context, nullptr));
  EXPECT_EQ(tally.live, 0);
}

}  // namespace
}  // namespace ingot
