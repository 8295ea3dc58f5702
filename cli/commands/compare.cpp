// `ingot compare`: how far an engine is off, and from which node and which rewrite on.
#include <algorithm>
#include <cmath>
#include <iostream>

#include "commands/commands.h"
#include "io/files.h"
#include "io/inputs.h"
#include "io/json.h"
#include "io/platform.h"
#include "io/shapes.h"
#include "io/terminal.h"

namespace ingot::cli {
namespace {

using Names = std::vector<std::string>;

double default_tolerance(const Json& description) {
  // Quantised weights err as much as the 8-bit precisions do.
  const std::string precision = description.value("weights", description.at("precision"));
  if (precision == "fp32") return 1e-4;
  if (precision == "fp16" || precision == "tf32") return 1e-2;
  return precision == "bf16" ? 5e-2 : 0.2;
}

/// The relative L2 error. Infinities and NaNs must be in the same places.
double error_of(const Tensor& actual, const Tensor& expected) {
  if (actual.shape() != expected.shape()) return INFINITY;
  double error = 0;
  double norm = 0;
  for (int64_t i = 0; i < expected.element_count(); ++i) {
    const double given = actual.get(i);
    const double wanted = expected.get(i);
    if (std::isfinite(given) && std::isfinite(wanted)) {
      error += (given - wanted) * (given - wanted);
      norm += wanted * wanted;
    } else if (given != wanted && !(std::isnan(given) && std::isnan(wanted))) {
      return INFINITY;
    }
  }
  return error == 0 ? 0 : std::sqrt(error / norm);
}

double largest_magnitude(const Tensor& tensor) {
  double largest = 0;
  for (int64_t i = 0; i < tensor.element_count(); ++i) {
    if (std::isfinite(tensor.get(i))) largest = std::max(largest, std::abs(tensor.get(i)));
  }
  return largest;
}

/// The least count from 1 to `most` that `suffices`, given that `most` does and 0 does not.
size_t least_that(size_t most, const std::function<bool(size_t)>& suffices) {
  size_t low = 1;
  while (low < most) {
    const size_t middle = (low + most) / 2;
    if (suffices(middle)) {
      most = middle;
    } else {
      low = middle + 1;
    }
  }
  return most;
}

class Diagnosis {
 public:
  Diagnosis(const Arguments& arguments, const Tensors& inputs, double tolerance)
      : arguments_(arguments), inputs_(views_of(inputs)), tolerance_(tolerance) {}

  /// Runs the model as it is written, and keeps its outputs, or all its tensors.
  const Outputs& run_reference(bool keeps_all) {
    Arguments plain = arguments_;
    plain.build = {
        .device = "reference", .shapes = arguments_.build.shapes, .opt_level = 0, .cache = false};
    plain.build.plugins = arguments_.build.plugins;
    plain.build.io_formats = arguments_.build.io_formats;
    plain.build.extra_outputs = keeps_all ? Names{"*"} : arguments_.build.extra_outputs;
    const Engine engine = build_model(plain);
    show_progress("running the reference", 0, 0);
    truth_ = engine.run(inputs_);
    clear_progress();
    const Json description = Json::parse(engine.inspect());
    for (size_t i = 0; i < engine.outputs().size(); ++i) {
      const std::string& name = engine.outputs()[i].name;
      sources_[name] = description.at("outputs").at(i).value("source", "the model's input");
    }
    order_.clear();
    for (const TensorInfo& output : engine.outputs()) order_.push_back(output.name);
    return truth_;
  }

  void explain(const Engine& engine, const Outputs& outputs) {
    run_reference(true);
    if (!first_wrong(outputs)) {
      std::cout << "The engine agrees with Ingot's reference, so it is the expected outputs that "
                   "differ.\n";
      return;
    }
    // The model's own outputs are listed first, but are computed last.
    const auto inner = order_.begin() + std::ssize(engine.outputs());
    inner_tensors_.assign(inner, order_.end());
    std::rotate(order_.begin(), inner, order_.end());
    name_node();
    name_rewrite(Json::parse(engine.inspect()).at("rewrites"));
  }

 private:
  std::optional<std::string> first_wrong(const Outputs& outputs) const {
    for (const std::string& name : order_) {
      const auto found = outputs.find(name);
      if (found != outputs.end() && error_of(found->second, truth_.at(name)) > tolerance_)
        return name;
    }
    return std::nullopt;
  }

  Outputs run_variant(std::span<const std::string> exposed,
                      std::span<const std::string> disabled) const {
    Arguments variant = arguments_;
    BuildOptions& options = variant.build;
    options.extra_outputs.insert(options.extra_outputs.end(), exposed.begin(), exposed.end());
    options.disabled_rewrites.insert(options.disabled_rewrites.end(), disabled.begin(),
                                     disabled.end());
    return build_model(variant).run(inputs_);
  }

  /// A tensor that is an output is neither fused away nor stored narrow, which may cure the fault.
  void name_node() const {
    constexpr double largest_fp16 = 65504;
    const Outputs all = run_variant(inner_tensors_, {});
    std::optional<std::string> name = first_wrong(all);
    if (name) {
      std::cout << "The first to go wrong is " << printable(sources_.at(*name))
                << ", with an error of "
                << with_digits(error_of(all.at(*name), truth_.at(*name)), 3) << ".\n";
    } else {
      const size_t count = least_that(inner_tensors_.size(), [&](size_t first) {
        return !first_wrong(run_variant(std::span(inner_tensors_).first(first), {}));
      });
      name = inner_tensors_.at(count - 1);
      std::cout << "The first to go wrong is " << printable(sources_.at(*name))
                << ", once its result is fused, rewritten or stored narrow.\n";
    }
    if (arguments_.build.precision != "fp16") return;
    for (const std::string& tensor : order_) {
      const double largest = largest_magnitude(truth_.at(tensor));
      if (truth_.at(tensor).type() == DataType::float32 && largest > largest_fp16) {
        std::cout << "The first to overflow FP16 is " << printable(sources_.at(tensor))
                  << ", which reaches " << with_digits(largest, 3) << ".\n";
        return;
      }
      if (tensor == *name) return;
    }
  }

  void name_rewrite(const Json& counts) const {
    Names fired;
    for (const auto& [name, count] : counts.items()) fired.push_back(name);
    const auto cures = [&](size_t first) {
      return !first_wrong(run_variant({}, std::span(fired).first(first)));
    };
    if (fired.empty() || !cures(fired.size())) {
      std::cout << "No rewrite is at fault: it is wrong without those that were applied, too.\n";
      return;
    }
    std::cout << "The rewrite at fault is " << fired[least_that(fired.size(), cures) - 1]
              << "; --disable-rewrite switches it off.\n";
  }

  const Arguments& arguments_;
  Inputs inputs_;
  double tolerance_;
  Outputs truth_;
  /// By tensor: the node that computes it.
  std::map<std::string, std::string> sources_;
  Names order_;
  Names inner_tensors_;
};

}  // namespace

void compare_command(const Arguments& arguments) {
  const bool is_engine = names_engine(arguments);
  if (is_engine && arguments.expected.empty()) {
    throw UsageError("an engine does not hold its model: give the ONNX file, or --expected");
  }
  const Engine engine = build_or_load(arguments);
  const Tensors inputs = gather_inputs(engine, arguments);
  const double tolerance =
      arguments.tolerance.value_or(default_tolerance(Json::parse(engine.inspect())));
  Diagnosis diagnosis(arguments, inputs, tolerance);
  const Outputs expected = arguments.expected.empty()
                               ? diagnosis.run_reference(false)
                               : read_inputs(path_of(arguments.expected), engine.outputs());
  if (expected.empty()) throw Error(in_quotes(arguments.expected) + " holds no arrays");
  const Outputs actual = engine.run(views_of(inputs));

  std::vector<Row> rows{{"Output", "Shape", "Error", ""}};
  bool is_right = true;
  for (const TensorInfo& output : engine.outputs()) {
    Row& row = rows.emplace_back(
        Row{output.name, shape_text(actual.at(output.name).shape()), "", "not given"});
    if (!expected.contains(output.name)) continue;
    const double error = error_of(actual.at(output.name), expected.at(output.name));
    row[2] = with_digits(error, 3);
    row[3] = error <= tolerance ? "ok" : "WRONG";
    is_right = is_right && error <= tolerance;
  }
  print_table(rows, {2});
  if (is_right) return;
  if (!is_engine) diagnosis.explain(engine, actual);
  throw Error("the relative error is above the tolerance of " + with_digits(tolerance, 3));
}

}  // namespace ingot::cli
