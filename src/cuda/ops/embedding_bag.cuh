// EmbeddingBag, a thread for each column of each bag.
//
// Config: Table, Weight, Output, has_weights, is_mean, is_max.
#include "ops/formulas/bags.h"

struct BagArrays {
  const Config::Table* table;
  const Config::Weight* weights;
  Config::Output* output;
};

extern "C" __global__ void embedding_bag(const ingot::formulas::Bags bags, const BagArrays p,
                                         const Fault fault) {
  const i64 number = i64(blockIdx.x) * blockDim.x + threadIdx.x;
  const i64 bag = number / bags.columns;
  const Config::Table* column = p.table + number % bags.columns;
  wait_for_previous_step();
  if (bag >= bags.count) return;
  const i64 start = bags.place(bags.starts[bag]);
  const i64 end = max(start, bags.place(bags.ends[bag]));
  float total = Config::is_max ? -infinity() : 0;
  bool has_bad_index = false;
#pragma unroll 8
  for (i64 place = start; place < end; ++place) {
    const i64 row = bags.row(place);
    has_bad_index |= row < 0;
    float value = load_or_zero<1>(column + row * bags.columns, row >= 0)[0];
    if (Config::has_weights) value *= widen(p.weights[place]);
    total = Config::is_max ? scalar::max(total, value) : total + value;
  }
  if (has_bad_index) fault.raise(bags.bad_index(bag), bags.rows);
  p.output[number] =
      Stored<Config::Output>::narrow(Config::is_mean ? total / (end - start) : total);
}
