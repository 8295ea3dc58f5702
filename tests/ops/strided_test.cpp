#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "core/tensors.h"
#include "ops/strided.h"

namespace ingot {
namespace {

/// The place of each element in the buffer, in row-major order.
Ints places(const Strided& view, const SymbolValues& symbols = {}) {
  const Ints strides = evaluate(view.strides, symbols);
  Ints result;
  for (Position at(evaluate(view.shape, symbols)); at.is_valid(); at.advance()) {
    result.push_back(view.offset.evaluate(symbols) + at.offset(strides));
  }
  return result;
}

TEST(Strided, TransposesSlicesAndBroadcasts) {
  const Strided matrix = Strided::dense({2, 3});
  EXPECT_EQ(places(matrix.transposed({1, 0})), (Ints{0, 3, 1, 4, 2, 5}));
  EXPECT_EQ(places(matrix.sliced(1, 2, 2, -2)), (Ints{2, 0, 5, 3}));
  EXPECT_EQ(places(matrix.sliced(1, 1, 1).broadcast_to({1, 2, 2})), (Ints{1, 1, 4, 4}));
}

TEST(Strided, BroadcastsADynamicAxisOnlyWhenItIsOne) {
  const Strided view = Strided::dense({Dim::symbol(0, "n")}).broadcast_to({3});
  EXPECT_EQ(places(view, {1}), (Ints{0, 0, 0}));
  EXPECT_EQ(places(view, {3}), (Ints{0, 1, 2}));
}

TEST(Strided, KnowsItsStorageOrder) {
  const Ints order{0, 2, 3, 1};
  const Strided image = Strided::dense({Dim::symbol(0, "n"), 8, 5, 5}, order);
  EXPECT_EQ(image.storage_order(), order);
  EXPECT_TRUE(image.is_dense(order));
  EXPECT_FALSE(image.is_dense());
  EXPECT_FALSE(image.sliced(1, 0, 4).is_dense(order));
}

TEST(Strided, ReshapingAndMergingKeepTheOrderOfElements) {
  int views = 0;
  constexpr int trials = 2000;
  for (unsigned seed = 0; seed < trials; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    std::mt19937 random(seed);
    Shape shape{Dim::symbol(0, "n"), 1, 4, 6};
    Ints order = first_integers(4);
    std::ranges::shuffle(order, random);
    Strided view = Strided::dense(shape);
    if (random() % 2 == 0) view = view.sliced(3, 5, 2, -3);
    if (random() % 2 == 0) view = view.transposed(order);

    Shape target{1};
    for (const Dim& size : view.shape) {
      const int64_t split = size.is_multiple_of(2) && random() % 2 == 0 ? 2 : 1;
      for (const Dim& factor : {Dim(split), floor_div(size, split)}) {
        if (random() % 2 == 0) target.emplace_back(1);
        target.back() = target.back() * factor;
      }
    }
    const Ints expected = places(view, {3});
    if (const auto reshaped = view.reshaped(target)) {
      ++views;
      ASSERT_TRUE(reshaped->shape == target);
      ASSERT_EQ(places(*reshaped, {3}), expected);
    } else {
      ASSERT_FALSE(view.is_dense());
    }
    merge_axes({&view});
    ASSERT_EQ(places(view, {3}), expected);
  }
  EXPECT_GT(views, trials / 4);
  EXPECT_LT(views, trials);
}

}  // namespace
}  // namespace ingot
