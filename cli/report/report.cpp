#include "report/report.h"

#include <algorithm>

#include "io/files.h"
#include "io/inputs.h"
#include "io/json.h"
#include "io/platform.h"
#include "io/shapes.h"
#include "io/terminal.h"
#include "report/roofline.h"

namespace ingot::cli {
namespace {

constexpr int timed_runs = 9;

std::string ascii_text(const Json& json) {
  return json.dump(-1, ' ', true, Json::error_handler_t::replace);
}

void add_measurements(Json& report, const Engine& engine, const Tensors& inputs,
                      const Arguments& arguments) {
  show_progress("measuring", 0, 0);
  Context context = engine.create_context();
  context.set_inputs(views_of(inputs));
  std::vector<double> times = context.time(timed_runs);
  std::ranges::sort(times);
  const std::vector<StepTime> steps = context.profile(timed_runs);
  const Roofline roofline(engine, arguments.build);
  clear_progress();

  report["latency_ms"] = times[timed_runs / 2];
  report["roofline"] = {{"operations_per_second", roofline.operations_per_second()},
                        {"bytes_per_second", roofline.bytes_per_second()},
                        {"precision", roofline.precision()}};
  if (const std::optional<double> peak = roofline.operations_per_second_in_8_bits()) {
    report["roofline"]["operations_per_second_in_8_bits"] = *peak;
  }
  for (const StepTime& step : steps) {
    report.at("steps")
        .at(step.number)
        .update({{"tactic", step.tactic},
                 {"ms", step.milliseconds},
                 {"floor_ms", roofline.least_milliseconds(step)},
                 {"operations", step.operations},
                 {"bytes_moved", step.bytes_moved},
                 {"bytes_in_use", step.bytes_in_use}});
  }
  std::vector<std::string> shapes;
  for (const auto& [name, tensor] : inputs)
    shapes.push_back(name + " " + shape_text(tensor.shape()));
  report["notice"] = "Timed at " + joined(shapes, ", ") +
                     ". The Roofline column is a step's time " +
                     "over the least that its arithmetic or its memory traffic would take.";
}

Json without_times(Json report, const std::string& reason) {
  const std::string notice = "The steps were not timed: " + reason;
  say("warning: " + notice);
  report["notice"] = notice;
  return report;
}

Json gather_report(Arguments arguments) {
  const bool is_engine = names_engine(arguments);
  // Planning again would show another engine than the one in the file.
  arguments.strict = is_engine && arguments.build.device == "auto";
  std::optional<Engine> engine;
  try {
    engine = build_or_load(arguments);
  } catch (const Error& error) {
    if (!arguments.strict) throw;
    return without_times(Json::parse(inspect(path_of(arguments.source))), error.what());
  }
  Json report = Json::parse(engine->inspect());
  const Tensors inputs = gather_inputs(*engine, arguments);
  try {
    add_measurements(report, *engine, inputs, arguments);
  } catch (const Error& error) {
    if (!arguments.inputs.empty()) throw;
    return without_times(std::move(report), error.what());
  }
  return report;
}

}  // namespace

void write_report(const Arguments& arguments) {
  check_output(arguments, arguments.html);
  Json report = gather_report(arguments);
  report["title"] = path_of(arguments.source).filename().string();
  std::string data;
  for (const char letter : ascii_text(report)) {
    // No name can then close the script element that holds the data.
    data += letter == '<' ? "\\u003c" : std::string(1, letter);
  }
  constexpr std::string_view placeholder = "REPORT_DATA";
  std::string page(report_page());
  write_text(arguments.html, page.replace(page.find(placeholder), placeholder.size(), data));
}

void write_trace(const std::string& path, const std::vector<StepTime>& steps) {
  Json events = Json::array();
  double start = 0;
  for (const StepTime& step : steps) {
    const double microseconds = 1e3 * step.milliseconds;
    events.push_back({{"name", step.name},
                      {"cat", step.kind},
                      {"ph", "X"},
                      {"ts", start},
                      {"dur", microseconds},
                      {"pid", 0},
                      {"tid", 0},
                      {"args", {{"tactic", step.tactic}, {"work", step.summary}}}});
    events.push_back({{"name", "memory"},
                      {"ph", "C"},
                      {"ts", start},
                      {"pid", 0},
                      {"args", {{"bytes", step.bytes_in_use}}}});
    start += microseconds;
  }
  write_text(path, ascii_text({{"traceEvents", events}}) + "\n");
}

}  // namespace ingot::cli
