// Rotary embedding, of heads that lie inside a wider projection.
#include "backend/case.h"
#include "ops/nn/rotary.h"

namespace ingot::test {
namespace {

Value* rotated_heads(Sketch& g, int64_t head_size, RotarySettings settings, int64_t entries) {
  constexpr int64_t heads = 3;
  const int64_t width = heads * head_size;
  Value* merged = g.add("MatMul", {g.input({g.batch, g.length, 8}), g.weights({8, 2 * width}, 8)});
  Value* x = g.reshape(g.slice(merged, 2, width, 2 * width), {g.batch, g.length, heads, head_size});
  Value* cosines = g.input({g.batch, 1, g.length, entries});
  Value* sines = g.input({g.length, entries});
  Value* y = g.add("ingot.RotaryEmbedding", {g.transpose(x, {0, 2, 1, 3}), cosines, sines},
                   settings.attributes());
  return g.transpose(y, {0, 2, 1, 3});
}

void add_rotary_cases(Cases& cases) {
  for (const bool is_interleaved : {false, true}) {
    for (const auto& sizes : {std::pair<int64_t, int64_t>(32, 32), {40, 16}, {7, 6}}) {
      for (const int64_t entries : {sizes.second, sizes.second / 2}) {
        cases.push_back(
            {text("rotary_{}_{}_of_{}_with_{}_angles", is_interleaved ? "interleaved" : "halves",
                  sizes.second, sizes.first, entries),
             [=](Sketch& g) {
               return rotated_heads(g, sizes.first, {sizes.second, is_interleaved}, entries);
             },
             {{1, 1}, {2, 37}, {0, 1}}});
      }
    }
  }
  cases.push_back({"rotary_of_columns", [](Sketch& g) {
                     Value* x = g.transpose(g.input({8, g.batch}), {1, 0});
                     return g.add("ingot.RotaryEmbedding",
                                  {x, g.random_constant({8}), g.random_constant({8})},
                                  RotarySettings{8, true}.attributes());
                   }});
}

const Registered<CaseFamily> rotary_cases{add_rotary_cases};

}  // namespace
}  // namespace ingot::test
