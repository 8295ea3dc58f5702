// The C++ header for plugins, used with a network that is written in code.
#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>

#include "ingot/ingot.h"
#include "ingot/plugin.h"
#include "support/errors.h"

namespace ingot {
namespace {

/// Each row's running sums, up to the first that is beyond a limit. The longest row sets the width.
class Budget {
 public:
  static constexpr const char* name = "Budget";
  static constexpr plugin::Field fields[] = {plugin::required<std::vector<float>>("limits"),
                                             plugin::optional<std::string>("complaint")};

  explicit Budget(const plugin::Fields& given)
      : limits_(given.get<std::vector<float>>("limits")),
        complaint_(given.find<std::string>("complaint")) {}

  void infer(plugin::Inference& inference) const {
    const plugin::TensorType x = inference.input(0);
    inference.require_equal(x.shape.at(0), std::ssize(limits_), "rows and limits");
    inference.add_output({x.type, {x.shape[0], inference.found_size(x.shape.at(1))}});
    inference.add_output({DataType::int32, {max(min(x.shape[1] * 2 / 3 - 1, 9) + 0, 0)}});
  }

  size_t workspace_bytes(const plugin::Call& call) const {
    return call.input(0).shape()[0] * sizeof(int64_t);
  }

  void run_cpu(const plugin::Call& call) const {
    const int64_t width = call.input(0).shape()[1];
    auto* lengths = static_cast<int64_t*>(call.workspace());
    call.parallel_for(std::ssize(limits_), [&](int64_t row) {
      if (complaint_) throw std::invalid_argument(*complaint_);
      const float* x = call.input(0).data<float>() + row * width;
      float* sums = call.output(0).data<float>() + row * width;
      std::partial_sum(x, x + width, sums);
      lengths[row] = std::upper_bound(sums, sums + width, limits_[row]) - sums;
    });
    call.found_sizes()[0] = *std::max_element(lengths, lengths + limits_.size());
    std::fill_n(call.output(1).data<int32_t>(), call.output(1).element_count(), 7);
  }

 private:
  std::vector<float> limits_;
  std::optional<std::string> complaint_;
};

Outputs run_budget(const Network::Attributes& fields, DataType type = DataType::float32) {
  Network network({plugin::definition<Budget>()});
  const auto x = network.add_input("x", type, {2, "width"});
  const auto results = network.add_with_outputs(2, "Budget", {x}, fields);
  network.add_output("sums", results[0]);
  network.add_output("sevens", results[1]);
  const float values[] = {1, 1, 1, 1, 1, 2, 2, 2, 2, 2};
  return build(network, {.device = "cpu", .threads = 2}).run({{"x", {type, {2, 5}, values}}});
}

const Network::Attributes::value_type limits{"limits", std::vector<float>{3, 3}};

TEST(Plugin, HasFieldsFormulasAWorkspaceThreadsAndAFoundSize) {
  const Outputs outputs = run_budget({limits});
  const Tensor& sums = outputs.at("sums");
  ASSERT_EQ(sums.shape(), (std::vector<int64_t>{2, 3}));
  EXPECT_EQ(std::vector(sums.data<float>(), sums.data<float>() + 6),
            (std::vector<float>{1, 2, 3, 2, 4, 6}));
  EXPECT_EQ(outputs.at("sevens").shape(), std::vector<int64_t>{2});
}

TEST(Plugin, AnExceptionOnAWorkerBecomesAnError) {
  const std::string message = error_of([] { run_budget({limits, {"complaint", "no money"}}); });
  EXPECT_TRUE(message.ends_with(R"("Budget" version "1" (from this program): no money)"))
      << message;
}

TEST(Plugin, CannotReadATensorAsAnotherType) {
  const std::string message = error_of([] { run_budget({limits}, DataType::int32); });
  EXPECT_TRUE(message.ends_with("the wrong element type")) << message;
}

TEST(Plugin, AShapeErrorComesFromTheCallThatAddsTheNode) {
  Network network({plugin::definition<Budget>()});
  const auto x = network.add_input("x", DataType::float32, {3, 5});
  const std::string message = error_of([&] { network.add("Budget", {x}, {limits}); });
  EXPECT_TRUE(message.ends_with("rows and limits: [3] is not [2]")) << message;
}

}  // namespace
}  // namespace ingot
