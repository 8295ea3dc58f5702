// The public C++ API, where it offers what Python's tests cannot reach.
#include <gtest/gtest.h>

#include <algorithm>

#include "core/tensors.h"
#include "support/errors.h"
#include "support/small_model.h"
#include "support/temporary_folder.h"

namespace ingot {
namespace {

class Api : public testing::Test {
 protected:
  Engine engine_ = build_small_model({.device = "cpu", .opt_level = 0});
  Tensor x_ = small_model_input(2);
  Inputs inputs_{{"x", x_.view()}};
};

TEST_F(Api, DescribesInputsAndOutputs) {
  const TensorInfo& input = engine_.inputs().at(0);
  EXPECT_EQ(input.shape, (Ints{-1, 4, 8, 8}));
  EXPECT_EQ(input.dimension_names, (std::vector<std::string>{"n", "", "", ""}));
  EXPECT_EQ(input.typical_shape, (Ints{1, 4, 8, 8}));
  EXPECT_EQ(engine_.outputs().at(0).shape, (Ints{-1, 16, 8}));
}

TEST_F(Api, RefusesANullBufferUnlessItIsEmpty) {
  inputs_["x"].data = nullptr;
  EXPECT_EQ(error_of([&] { engine_.run(inputs_); }), "input \"x\" has a null buffer");
  inputs_["x"].shape[0] = 0;
  EXPECT_EQ(engine_.run(inputs_).at("y").shape(), (Ints{0, 16, 8}));
}

TEST_F(Api, RefusesViewsThatMakeNoSense) {
  const auto error_with = [&](const TensorView& view) {
    return error_of([&] { engine_.run({{"x", view}}); });
  };
  const auto expect_part = [](const std::string& message, const char* part) {
    EXPECT_NE(message.find(part), std::string::npos) << message;
  };
  expect_part(error_with({}), "is undefined, but the model takes float32");
  expect_part(error_with({x_.type(), {-2, 4, 8, 8}, x_.data()}), "has shape [-2, 4, 8, 8]");
  expect_part(error_with({x_.type(), {INT64_MAX, 4, 8, 8}, x_.data()}), "overflows");
  expect_part(error_with({x_.type(), x_.shape(), x_.data(), Location::device}), "input \"x\": ");
}

TEST_F(Api, AnOutputIsFoundByNameOrTheNamesAreListed) {
  const Outputs outputs = engine_.run(inputs_);
  EXPECT_EQ(output_named(outputs, "y").data(), outputs.at("y").data());
  EXPECT_EQ(error_of([&] { output_named(outputs, "typo"); }),
            R"(there is no output called "typo"; the outputs are "y")");
  EXPECT_EQ(error_of([&] { output_named(DeviceOutputs(), "y"); }),
            R"(there is no output called "y"; the run returned none)");
}

TEST_F(Api, FailedInputsLeaveNoStaleOutputs) {
  Context context = engine_.create_context();
  context.run(inputs_);
  EXPECT_THROW(context.set_inputs({}), Error);
  EXPECT_THROW(context.enqueue(), Error);
  EXPECT_THROW(context.outputs(), Error);
}

TEST_F(Api, AContextOutlivesItsEngineAndCanBeMoved) {
  Context first = build_small_model({.device = "cpu", .opt_level = 0}).create_context();
  Context second = std::move(first);
  EXPECT_TRUE(have_same_bits(second.run(inputs_).at("y"), engine_.run(inputs_).at("y")));
  // NOLINTNEXTLINE(bugprone-use-after-move)
  EXPECT_THROW(first.enqueue(), Error);
}

TEST_F(Api, TimesAndProfilesLeaveTheOutputsRight) {
  Context context = engine_.create_context();
  const Tensor expected = context.run(inputs_).at("y");
  EXPECT_EQ(context.time(3).size(), 3U);
  const std::vector<StepTime> steps = context.profile(1);
  EXPECT_EQ(std::ranges::count(steps, "attention", &StepTime::kind), 1);
  EXPECT_TRUE(have_same_bits(context.outputs().at("y"), expected));
}

TEST_F(Api, SavesAndLoads) {
  const TemporaryFolder folder;
  const std::filesystem::path path = folder.path() / "m.engine";
  engine_.save(path);
  EXPECT_TRUE(is_engine_file(path));
  EXPECT_EQ(inspect(path), engine_.inspect());
  EXPECT_TRUE(have_same_bits(load(path).run(inputs_).at("y"), engine_.run(inputs_).at("y")));
}

TEST(Build, StopsWhenItsProgressHandlerThrows) {
  const auto stop = [](std::string_view phase, size_t, size_t) {
    if (phase == "rewriting") throw std::domain_error("stop");
  };
  EXPECT_THROW(build_small_model({.device = "cpu", .cache = false, .progress = stop}),
               std::domain_error);
}

TEST(Tensor, SharesUnlessCloned) {
  const Tensor tensor = small_model_input(1);
  EXPECT_EQ(tensor.reshaped({256}).data(), tensor.data());
  EXPECT_NE(tensor.clone().data(), tensor.data());
  EXPECT_TRUE(have_same_bits(tensor.clone(), tensor));
  EXPECT_THROW(tensor.reshaped({255}), Error);
  EXPECT_THROW(Tensor(DataType::float32, {-1}), Error);
}

}  // namespace
}  // namespace ingot
