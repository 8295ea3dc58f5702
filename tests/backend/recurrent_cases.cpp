// RNN, GRU and LSTM.
#include "backend/case.h"

namespace ingot::test {
namespace {

using Strings = std::vector<std::string>;

struct RecurrentForm {
  const char* name;
  const char* op_type;
  int64_t hidden;
  Attributes attributes;
  bool has_options = true;
  bool has_constant_weights = true;
  /// Pairs of batch and length, besides the smallest.
  std::vector<SymbolValues> sizes = {{7, 6}};
};

/// Each output is flattened, and all are joined.
Value* recur(Sketch& g, const RecurrentForm& form) {
  const std::string op_type = form.op_type;
  const int64_t gates = op_type == "LSTM" ? 4 : op_type == "GRU" ? 3 : 1;
  const int64_t ways =
      form.attributes.contains("direction") &&
              std::get<std::string>(form.attributes.at("direction")) == "bidirectional"
          ? 2
          : 1;
  const bool is_batch_first = form.attributes.contains("layout");
  const auto weights = [&](int64_t depth) {
    const Ints shape{ways, gates * form.hidden, depth};
    return form.has_constant_weights ? g.weights(shape, 4 * depth)
                                     : g.input(to_shape(shape), {-0.3, 0.3});
  };
  std::vector<Value*> inputs{
      g.input(is_batch_first ? Shape{g.batch, g.length, 11} : Shape{g.length, g.batch, 11}),
      weights(11), weights(form.hidden)};
  if (form.has_options) {
    const Shape state =
        is_batch_first ? Shape{g.batch, ways, form.hidden} : Shape{ways, g.batch, form.hidden};
    inputs.push_back(g.random_constant({ways, 2 * gates * form.hidden}));
    Value* lengths = g.input({g.batch}, {0, 7, 1}, DataType::int32);
    inputs.push_back(g.add("Min", {lengths, g.sizes({g.length}, DataType::int32, {})}));
    inputs.push_back(g.input(state));
    if (gates == 4)
      inputs.insert(inputs.end(), {g.input(state), g.random_constant({ways, 3 * form.hidden})});
  }
  std::vector<Value*> parts =
      g.add_node(op_type, inputs, form.attributes, gates == 4 ? 3 : 2).outputs;
  for (Value*& part : parts) part = g.reshape(part, {product(part->shape)});
  return g.add("Concat", parts, {{"axis", 0}});
}

/// As PyTorch exports two layers with the batch first.
Value* stacked_layers(Sketch& g) {
  constexpr int64_t hidden = 16;
  Value* x = g.transpose(g.input({g.batch, g.length, 2 * hidden}), {1, 0, 2});
  for (int layer = 0; layer < 2; ++layer) {
    x = g.add("LSTM",
              {x, g.weights({2, 4 * hidden, 2 * hidden}, 4 * hidden),
               g.weights({2, 4 * hidden, hidden}, 4 * hidden)},
              {{"direction", "bidirectional"}});
    x = g.reshape(g.transpose(x, {0, 2, 1, 3}), {g.length, g.batch, 2 * hidden});
  }
  return g.transpose(x, {1, 0, 2});
}

void add_recurrent_cases(Cases& cases) {
  const RecurrentForm forms[] = {
      {"lstm_two_way", "LSTM", 37, {{"direction", "bidirectional"}}},
      {"lstm_wide", "LSTM", 184, {}, false, true, {{35, 2}}},
      {"lstm_coupled_and_clipped", "LSTM", 5, {{"input_forget", 1}, {"clip", 0.5F}, {"layout", 1}}},
      {"gru_two_way", "GRU", 33, {{"direction", "bidirectional"}}, true, false},
      {"gru_linear_first", "GRU", 20, {{"linear_before_reset", 1}, {"direction", "reverse"}}},
      {"gru_wide",
       "GRU",
       201,
       {{"direction", "bidirectional"}, {"layout", 1}},
       true,
       true,
       {{9, 4}}},
      {"rnn_wide", "RNN", 300, {}, false, true, {}},
      {"gru_even_splits", "GRU", 384, {}, false, true, {{9, 2}}},
      {"rnn_two_way",
       "RNN",
       7,
       {{"direction", "bidirectional"}, {"activations", Strings{"Softsign", "LeakyRelu"}}}},
  };
  cases.push_back({"lstm_stacked", stacked_layers, {{3, 5}, {1, 1}}});
  for (const RecurrentForm& form : forms) {
    std::vector<SymbolValues> sizes{{1, 3}, {2, 0}, {0, 2}};
    sizes.insert(sizes.end(), form.sizes.begin(), form.sizes.end());
    cases.push_back({form.name, [=](Sketch& g) { return recur(g, form); }, sizes});
  }
}

const Registered<CaseFamily> recurrent_cases{add_recurrent_cases};

}  // namespace
}  // namespace ingot::test
