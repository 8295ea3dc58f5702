// Resizing, sampling, scattering, selecting and recurring.
#include <limits>

#include "backend/case.h"

namespace ingot::test {
namespace {

using Strings = std::vector<std::string>;

constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();
constexpr double infinity = std::numeric_limits<double>::infinity();

Value* reals(Sketch& g, std::vector<float> list) {
  return g.constant(borrowed_tensor(DataType::float32, {std::ssize(list)}, list.data()).clone());
}

/// An image as a layer leaves it: with its channels last, and stored as activations are.
Value* layer_output(Sketch& g, int64_t channels, const Dim& height, const Dim& width) {
  return g.add("Conv", {g.input({g.batch, 8, height, width}), g.weights({channels, 8, 1, 1}, 8)});
}

void add_resize_cases(Cases& cases) {
  const std::vector<SymbolValues> sizes{{1, 7}, {2, 1}, {0, 3}, {1, 40}};
  const std::pair<const char*, Attributes> forms[] = {
      {"nearest", {{"coordinate_transformation_mode", "asymmetric"}, {"nearest_mode", "floor"}}},
      {"linear", {{"mode", "linear"}}},
      {"cubic", {{"mode", "cubic"}, {"coordinate_transformation_mode", "align_corners"}}},
      {"antialiased", {{"mode", "cubic"}, {"antialias", 1}, {"exclude_outside", 1}}},
      {"cropped",
       {{"mode", "linear"},
        {"coordinate_transformation_mode", "tf_crop_and_resize"},
        {"extrapolation_value", 3.0F}}},
  };
  for (const auto& [name, attributes] : forms) {
    const auto resize = [attributes](Sketch& g, Value* x) {
      Value* roi = reals(g, {0, 0, -0.3F, 0.1F, 1, 1, 0.9F, 1.2F});
      return g.add("Resize", {x, roi, nullptr, g.integers({g.batch, x->shape[1], 11, 6})},
                   attributes);
    };
    cases.push_back({text("resize_{}_planes", name),
                     [=](Sketch& g) { return resize(g, g.input({g.batch, 3, 5, g.length})); },
                     sizes});
    cases.push_back({text("resize_{}_channels_last", name),
                     [=](Sketch& g) { return resize(g, layer_output(g, 20, g.length, 4)); },
                     sizes});
  }
  cases.push_back({"resize_into_concat", [](Sketch& g) {
                     Value* large = g.add(
                         "Resize", {layer_output(g, 16, 3, 4), nullptr, reals(g, {1, 1, 2, 2})});
                     Value* both =
                         g.add("Concat", {layer_output(g, 8, 6, 8), large}, {{"axis", 1}});
                     return g.add("Conv", {both, g.weights({8, 24, 1, 1}, 24)});
                   }});
  cases.push_back({"resize_three_axes", [](Sketch& g) {
                     return g.add(
                         "Resize",
                         {g.input({g.batch, 2, 3, 4, 5}), nullptr, reals(g, {1, 1, 2, 0.6F, 1.5F})},
                         {{"mode", "linear"}});
                   }});
  cases.push_back({"resize_long_row",
                   [](Sketch& g) {
                     return g.add("Resize",
                                  {g.input({1, 2, g.length}), nullptr, reals(g, {1, 1, 7})},
                                  {{"mode", "linear"}});
                   },
                   {{1, 3001}}});
}

void add_sampling_cases(Cases& cases) {
  const std::array<const char*, 2> grids[] = {
      {"linear", "zeros"}, {"nearest", "border"}, {"cubic", "reflection"}};
  for (const auto& [mode, padding] : grids) {
    cases.push_back({text("grid_sample_{}", mode), [mode = mode, padding = padding](Sketch& g) {
                       Value* grid = g.input({g.batch, 4, 5, 2}, {-2.5, 2.5});
                       return g.add("GridSample", {layer_output(g, 24, 6, 7), grid},
                                    {{"mode", mode}, {"padding_mode", padding}});
                     }});
  }
  cases.push_back({"grid_sample_volume", [](Sketch& g) {
                     const Draw wild{-1.2, 1.2, 0, {infinity, not_a_number, -1e30}};
                     return g.add(
                         "GridSample",
                         {g.input({g.batch, 1, 3, 4, 5}), g.input({g.batch, 2, 3, 4, 3}, wild)},
                         {{"align_corners", 1}});
                   }});
  for (const char* mode : {"avg", "max"}) {
    cases.push_back({text("roi_align_{}", mode),
                     [=](Sketch& g) {
                       Value* x = layer_output(g, 19, 20, 23);
                       Value* boxes = g.input({g.length, 4}, {-8, 56, 0.25});
                       Value* images = g.input({g.length}, {0, 1, 1}, DataType::int64);
                       return g.add("RoiAlign", {x, boxes, images},
                                    {{"mode", mode},
                                     {"output_height", 2},
                                     {"output_width", 4},
                                     {"spatial_scale", 0.5F}});
                     },
                     {{2, 40}, {2, 0}}});
  }
  cases.push_back({"roi_pool", [](Sketch& g) {
                     Value* boxes =
                         g.add("Concat", {g.input({30, 1}, {0, 1, 1}), g.input({30, 4}, {-2, 14})},
                               {{"axis", 1}});
                     return g.add("MaxRoiPool", {g.input({2, 3, 9, 11}), boxes},
                                  {{"pooled_shape", Ints{2, 3}}});
                   }});
  cases.push_back(
      {"col2im", [](Sketch& g) {
         return g.add(
             "Col2Im", {g.input({g.batch, 30, 24}), g.integers({7, 8}), g.integers({3, 2})},
             {{"strides", Ints{2, 1}}, {"dilations", Ints{1, 2}}, {"pads", Ints{1, 0, 1, 0}}});
       }});
  const Attributes window{{"kernel_shape", Ints{2, 3, 3}},
                          {"strides", Ints{1, 2, 2}},
                          {"dilations", Ints{2, 1, 1}},
                          {"pads", Ints{1, 0, 1, 1, 1, 0}},
                          {"ceil_mode", 1}};
  const std::tuple<const char*, const char*, Attributes, size_t> pools[] = {
      {"max", "MaxPool", {}, 1},
      {"indices", "MaxPool", {}, 2},
      {"indices_by_column", "MaxPool", {{"storage_order", 1}}, 2},
      {"average", "AveragePool", {}, 1},
      {"average_with_padding", "AveragePool", {{"count_include_pad", 1}}, 1}};
  for (const auto& pool : pools) {
    cases.push_back({text("pool_volume_{}", std::get<0>(pool)), [=](Sketch& g) {
                       auto [name, op_type, attributes, outputs] = pool;
                       attributes.insert(window.begin(), window.end());
                       const Draw ties{-1, 1, 0.25, {-infinity}, 40};
                       Value* x = g.input({g.batch, 18, 4, 7, 7}, outputs > 1 ? ties : Draw{});
                       return g.add_node(op_type, {x}, attributes, outputs).outputs.back();
                     }});
  }
}

void add_scatter_cases(Cases& cases) {
  const std::pair<const char*, DataType> forms[] = {{"add", DataType::float32},
                                                    {"mul", DataType::int64},
                                                    {"max", DataType::int8},
                                                    {"min", DataType::float16},
                                                    {"add", DataType::boolean}};
  for (const auto& form : forms) {
    cases.push_back({text("scatter_elements_{}_{}", form.first, form.second), [=](Sketch& g) {
                       const Draw values{-4, 4, 1};
                       Value* data = g.input({g.batch, 5, 4}, values, form.second);
                       Value* indices = g.input({g.batch, 9, 3}, {-5, 4, 1}, DataType::int32);
                       Value* updates = g.input({g.batch, 9, 3}, values, form.second);
                       return g.add("ScatterElements", {data, indices, updates},
                                    {{"axis", 1}, {"reduction", form.first}});
                     }});
  }
  cases.push_back({"scatter_slices", [](Sketch& g) {
                     Value* data = g.transpose(layer_output(g, 8, 5, 6), {2, 3, 0, 1});
                     Value* tuples =
                         g.constant(integer_tensor({0, 1, -1, 2, 3, -6}).reshaped({3, 2}));
                     return g.add("ScatterND", {data, tuples, g.input({3, g.batch, 8})});
                   }});
  cases.push_back({"scatter_single_elements",
                   [](Sketch& g) {
                     Value* tuples = g.input({g.length, 2, 2}, {-3, 2, 1}, DataType::int64);
                     return g.add("ScatterND", {g.input({3, 4}), tuples, g.input({g.length, 2})},
                                  {{"reduction", "max"}});
                   },
                   {{1, 50}, {1, 0}}});
}

void add_selection_cases(Cases& cases) {
  const std::vector<SymbolValues> lengths{{1, 1}, {3, 37}, {0, 5}, {2, 5000}};
  const Draw ties{-20, 20, 0.5, {infinity, -0.0, not_a_number, -infinity, 0.0}};
  for (const DataType type :
       {DataType::float32, DataType::float64, DataType::int64, DataType::uint8}) {
    const Draw draw = is_floating(type) ? ties : Draw{is_unsigned(type) ? 0.0 : -200.0, 200, 1};
    for (const int64_t largest : {0, 1}) {
      cases.push_back({text("top_k_{}_{}", largest != 0 ? "indices" : "least_values", type),
                       [=](Sketch& g) {
                         Value* x = g.input({g.batch, g.length, 2}, draw, type);
                         Value* k = g.integers({floor_div(g.length, 3) + 1});
                         return g.add_node("TopK", {x, k}, {{"axis", 1}, {"largest", largest}}, 2)
                             .outputs[largest];
                       },
                       lengths});
    }
    cases.push_back({text("arg_max_rows_{}", type),
                     [=](Sketch& g) {
                       return g.add("ArgMax", {g.input({g.batch, g.length}, draw, type)},
                                    {{"axis", 1}, {"select_last_index", 1}});
                     },
                     lengths});
  }
  cases.push_back({"arg_min_columns", [](Sketch& g) {
                     return g.add("ArgMin", {g.input({g.batch, 9, 2, 150}, {-3, 3, 1})},
                                  {{"axis", 1}, {"keepdims", 0}});
                   }});
  cases.push_back({"arg_max_channels_last", [](Sketch& g) {
                     Value* x = g.transpose(g.input({g.batch, 5, 6, 21}, {-3, 3, 1}), {0, 3, 1, 2});
                     return g.add("ArgMax", {x}, {{"axis", 1}, {"keepdims", 0}});
                   }});
  for (const int64_t is_centred : {0, 1}) {
    cases.push_back({is_centred != 0 ? "suppress_centred_boxes" : "suppress_boxes",
                     [=](Sketch& g) {
                       Value* boxes = g.input({g.batch, g.length, 4}, {0, 40, 0.5});
                       Value* scores = g.input({g.batch, 3, g.length}, {0, 1, 0.01});
                       Value* most = g.integers({is_centred != 0 ? 7 : 1 << 30});
                       return g.add("NonMaxSuppression",
                                    {boxes, scores, most, g.number(0.5), g.number(0.2)},
                                    {{"center_point_box", is_centred}});
                     },
                     {{1, 1}, {2, 1500}, {0, 4}, {1, 0}, {13, 30}}});
  }
}

struct RecurrentForm {
  const char* name;
  const char* op_type;
  int64_t hidden;
  Attributes attributes;
  bool has_options = true;
  bool has_constant_weights = true;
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

void add_recurrent_cases(Cases& cases) {
  const RecurrentForm forms[] = {
      {"lstm_two_way", "LSTM", 37, {{"direction", "bidirectional"}}},
      {"lstm_wide", "LSTM", 184, {}, false},
      {"lstm_coupled_and_clipped", "LSTM", 5, {{"input_forget", 1}, {"clip", 0.5F}, {"layout", 1}}},
      {"gru_two_way", "GRU", 33, {{"direction", "bidirectional"}}, true, false},
      {"gru_linear_first", "GRU", 20, {{"linear_before_reset", 1}, {"direction", "reverse"}}},
      {"rnn_two_way",
       "RNN",
       7,
       {{"direction", "bidirectional"}, {"activations", Strings{"Softsign", "LeakyRelu"}}}},
  };
  for (const RecurrentForm& form : forms) {
    std::vector<SymbolValues> sizes{{1, 3}, {2, 0}, {0, 2}};
    if (form.has_options) sizes.push_back({7, 6});
    cases.push_back({form.name, [=](Sketch& g) { return recur(g, form); }, sizes});
  }
}

}  // namespace

void add_bulk_cases(Cases& cases) {
  add_resize_cases(cases);
  add_sampling_cases(cases);
  add_scatter_cases(cases);
  add_selection_cases(cases);
  add_recurrent_cases(cases);
}

}  // namespace ingot::test
