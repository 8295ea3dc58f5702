// Concats of so many dynamic lengths that they become one step.
#include "backend/case.h"

namespace ingot::test {
namespace {

void add_concat_cases(Cases& cases) {
  for (const DataType type : {DataType::float32, DataType::int64}) {
    cases.push_back({text("concat_of_many_lengths_{}", type),
                     [=](Sketch& g) {
                       Value* x = g.input({g.batch, g.length, 3}, {-99, 99, 1}, type);
                       std::vector<Value*> parts;
                       for (int64_t end = 0; end < 70; ++end)
                         parts.push_back(g.slice(x, 1, 0, end));
                       return g.add("Concat", parts, {{"axis", 1}});
                     },
                     {{1, 1}, {3, 50}, {0, 4}}});
  }
}

const Registered<CaseFamily> concat_cases{add_concat_cases};

}  // namespace
}  // namespace ingot::test
