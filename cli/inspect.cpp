#include <iostream>
#include <nlohmann/json.hpp>

#include "commands.h"
#include "files.h"
#include "terminal.h"

namespace ingot::cli {
namespace {

using Json = nlohmann::ordered_json;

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

void print_rewrites(const Json& counts, const Json& declined) {
  std::vector<Row> rows{{"Rewrite", "Times"}};
  for (const auto& [name, count] : counts.items()) rows.push_back({name, plain_text(count)});
  print_section(rows);
  rows = {{"Declined rewrite"}};
  for (const Json& reason : declined) rows.push_back({plain_text(reason)});
  print_section(rows);
}

void print_steps(const Json& steps) {
  std::vector<Row> rows{{"Step", "Kind", "Tactics", "Work"}};
  for (const Json& step : steps) {
    const std::string place = step.at("on_host").get<bool>() ? " (on the host)" : "";
    rows.push_back({step.at("name"), plain_text(step.at("kind")) + place,
                    plain_text(step.at("tactics")), step.at("summary")});
  }
  print_section(rows);
}

void print_text(const Json& engine) {
  print_table({
      {"Device", plain_text(engine.at("device"))},
      {"Target", plain_text(engine.at("target"))},
      {"Precision", plain_text(engine.at("precision"))},
      {"Weights", with_decimals(engine.at("weight_bytes").get<double>() / 1e6, 2) + " MB"},
      {"Steps", std::to_string(engine.at("steps").size())},
  });
  print_plans(engine.at("plans"));
  print_tensors("Input", engine.at("inputs"));
  print_tensors("Output", engine.at("outputs"));
  print_rewrites(engine.at("rewrites"), engine.at("declined_rewrites"));
  print_steps(engine.at("steps"));
}

}  // namespace

void inspect_command(const Arguments& arguments) {
  const Json engine = Json::parse(names_engine(arguments) ? inspect(arguments.source)
                                                          : build_model(arguments).inspect());
  if (arguments.json) {
    std::cout << engine.dump(2, ' ', true) << '\n';
  } else {
    print_text(engine);
  }
}

}  // namespace ingot::cli
