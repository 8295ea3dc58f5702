#include <cmath>

#include "commands/commands.h"
#include "io/elements.h"
#include "io/files.h"
#include "io/inputs.h"
#include "io/labels.h"
#include "io/platform.h"
#include "io/shapes.h"
#include "io/terminal.h"

namespace ingot::cli {
namespace {

constexpr int64_t values_shown = 5;

Row summary_of(const std::string& name, const Tensor& tensor) {
  Row row{name, to_string(tensor.type()), shape_text(tensor.shape())};
  const int64_t count = tensor.element_count();
  if (count == 0) return row;
  int64_t lowest = 0;
  int64_t highest = 0;
  double sum = 0;
  std::string first_values;
  for (int64_t i = 0; i < count; ++i) {
    const double value = tensor.get(i);
    if (value < tensor.get(lowest) || std::isnan(value)) lowest = i;
    if (value > tensor.get(highest) || std::isnan(value)) highest = i;
    sum += value;
    if (i < values_shown) first_values += text_at(tensor, i) + " ";
  }
  if (count > values_shown) first_values += "...";
  row.insert(row.end(), {text_at(tensor, lowest), with_digits(sum / static_cast<double>(count), 5),
                         text_at(tensor, highest), first_values});
  return row;
}

}  // namespace

void run_command(const Arguments& arguments) {
  if (!arguments.output.empty()) check_output(arguments);
  const auto labels =
      arguments.labels.empty() ? std::vector<std::string>() : read_labels(arguments.labels);
  const Engine engine = build_or_load(arguments);
  const Tensors inputs = gather_inputs(engine, arguments);
  const Outputs outputs = engine.run(views_of(inputs));
  if (!arguments.output.empty()) write_outputs(path_of(arguments.output), outputs);

  std::vector<Row> rows{{"Output", "Type", "Shape", "Min", "Mean", "Max", "Values"}};
  for (const TensorInfo& output : engine.outputs()) {
    rows.push_back(summary_of(output.name, outputs.at(output.name)));
  }
  print_table(rows, {3, 4, 5});
  if (!labels.empty()) print_top_classes(engine, outputs, labels, arguments.top_classes);
}

}  // namespace ingot::cli
