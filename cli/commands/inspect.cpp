#include <iostream>

#include "commands/commands.h"
#include "io/files.h"
#include "io/json.h"
#include "io/platform.h"
#include "io/terminal.h"
#include "report/report.h"

namespace ingot::cli {
namespace {

std::string plain_text(const Json& value) {
  if (value.is_string()) return value;
  if (!value.is_array()) return value.dump();
  std::vector<std::string> parts;
  for (const Json& element : value) parts.push_back(plain_text(element));
  return joined(parts, ", ");
}

/// The first row is the heading, which alone is not worth printing.
void print_section(const std::vector<Row>& rows) {
  if (rows.size() == 1) return;
  std::cout << '\n';
  print_table(rows);
}

void print_tensors(const std::string& heading, const Json& tensors) {
  std::vector<Row> rows{{heading, "Type", "Shape"}};
  for (const Json& tensor : tensors) {
    rows.push_back(
        {tensor.at("name"), tensor.at("type"), "[" + plain_text(tensor.at("shape")) + "]"});
  }
  print_section(rows);
}

void print_plans(const Json& plans) {
  std::vector<Row> rows{{"Plan", "Build of Ingot", "Machine code"}};
  for (const Json& plan : plans) {
    const double kilobytes = plan.at("code_bytes").get<double>() / 1e3;
    rows.push_back({plan.at("target"), plan.at("build"), with_decimals(kilobytes, 0) + " kB"});
  }
  print_section(rows);
}

void print_plugins(const Json& plugins) {
  std::vector<Row> rows{{"Plugin", "Version", "Namespace"}};
  for (const Json& plugin : plugins)
    rows.push_back({plugin.at("name"), plugin.at("version"), plugin.at("namespace")});
  print_section(rows);
}

void print_rewrites(const Json& counts, const Json& declined) {
  std::vector<Row> rows{{"Rewrite", "Times"}};
  for (const auto& [name, count] : counts.items()) rows.push_back({name, plain_text(count)});
  print_section(rows);
  rows = {{"Declined rewrite"}};
  for (const Json& reason : declined) rows.push_back({plain_text(reason)});
  print_section(rows);
}

void print_steps(const Json& steps) {
  std::vector<Row> rows{{"Step", "Kind", "Tactics", "Work", "Further nodes"}};
  for (const Json& step : steps) {
    const std::string place = step.at("on_host").get<bool>() ? " (on the host)" : "";
    Json others = step.at("nodes");
    others.erase(0);
    rows.push_back({step.at("name"), plain_text(step.at("kind")) + place,
                    plain_text(step.at("tactics")), step.at("summary"), plain_text(others)});
  }
  print_section(rows);
}

void print_layers(const Json& layers) {
  std::vector<Row> rows{{"Layer", "Precision"}};
  for (const Json& layer : layers) {
    Row& row = rows.emplace_back(Row{layer.at("name"), layer.at("precision")});
    if (!layer.contains("sensitivity")) continue;
    rows[0] = {"Layer", "Precision", "Sensitivity", "ms in 8 bits", "ms wide"};
    for (const char* key : {"sensitivity", "ms_8_bit", "ms_wide"})
      row.push_back(with_digits(layer.at(key), 3));
  }
  print_section(rows);
  if (rows[0].size() > 2)
    std::cout << "A layer's sensitivity is the error when it alone runs in 8 bits.\n";
}

void print_curve(const Json& search) {
  std::vector<Row> rows{
      {"Latency factor", "ms", "Error", "Same top 1", "Cosine", "Layers in 8 bits", ""}};
  for (const Json& point : search.at("curve")) {
    const bool is_chosen = search.at("chosen") == rows.size() - 1;
    const auto if_known = [&](const char* key) {
      return point.contains(key) ? with_decimals(point.at(key), 4) : "";
    };
    rows.push_back({with_decimals(point.at("latency_factor"), 3),
                    with_digits(point.at("latency_ms"), 3), with_digits(point.at("error"), 3),
                    if_known("top_1_agreement"), if_known("cosine"),
                    plain_text(point.at("layers_in_8_bits")), is_chosen ? "chosen" : ""});
  }
  print_section(rows);
}

void print_text(const Json& engine) {
  std::string weights = with_decimals(engine.at("weight_bytes").get<double>() / 1e6, 2) + " MB";
  if (engine.contains("weights")) weights += ", " + plain_text(engine.at("weights"));
  print_table({
      {"Device", plain_text(engine.at("device"))},
      {"Target", plain_text(engine.at("target"))},
      {"Precision", plain_text(engine.at("precision"))},
      {"Weights", weights},
      {"Steps", std::to_string(engine.at("steps").size())},
  });
  print_plans(engine.at("plans"));
  print_plugins(engine.at("plugins"));
  print_tensors("Input", engine.at("inputs"));
  print_tensors("Output", engine.at("outputs"));
  print_rewrites(engine.at("rewrites"), engine.at("declined_rewrites"));
  print_steps(engine.at("steps"));
  if (engine.contains("quantization")) print_layers(engine.at("quantization").at("layers"));
  if (engine.contains("precision_search")) print_curve(engine.at("precision_search"));
}

}  // namespace

void inspect_command(const Arguments& arguments) {
  if (!arguments.exported_model.empty()) {
    check_output(arguments, arguments.exported_model);
    build_or_load(arguments).export_onnx(path_of(arguments.exported_model));
  }
  if (!arguments.html.empty()) write_report(arguments);
  if (!(arguments.html + arguments.exported_model).empty() && !arguments.json) return;
  const Json engine = Json::parse(names_engine(arguments) ? inspect(path_of(arguments.source))
                                                          : build_model(arguments).inspect());
  if (arguments.json) {
    std::cout << engine.dump(2, ' ', true) << '\n';
  } else {
    print_text(engine);
  }
}

}  // namespace ingot::cli
