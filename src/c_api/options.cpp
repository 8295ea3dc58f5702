// The C interface's options.
#include <charconv>

#include "c_api/handles.h"
#include "os/os.h"
#include "plan/backend.h"

namespace ingot::c_api {
namespace {

using Setter = void (*)(IngotOptions& options, const std::string& value);

template <class Number>
Number number_in(const std::string& value) {
  Number number{};
  const char* end = value.data() + value.size();
  const auto parsed = std::from_chars(value.data(), end, number);
  if (parsed.ec != std::errc() || parsed.ptr != end) fail("it must be a number");
  return number;
}

bool truth_in(const std::string& value) {
  if (value != "true" && value != "false") fail("it must be true or false");
  return value == "true";
}

/// The name may have an equals sign of its own.
std::pair<std::string, std::string> name_and_value_in(const std::string& value, const char* usage) {
  const size_t sign = value.rfind('=');
  if (sign == std::string::npos) fail("{}", usage);
  return {value.substr(0, sign), value.substr(sign + 1)};
}

void pin_layers(IngotOptions& options, const std::string& value) {
  options.build.layer_precisions.push_back(name_and_value_in(value, "it must be LAYERS=PRECISION"));
}

void set_io_format(IngotOptions& options, const std::string& value) {
  const auto [name, format] = name_and_value_in(value, "it takes NAME=FORMAT, as in x=float16");
  options.build.io_formats[name] = format;
}

const std::map<std::string, Setter>& setters() {
  using Options = IngotOptions&;
  using Text = const std::string&;
  static const std::map<std::string, Setter> table{
      {"arch", [](Options o, Text value) { o.build.arch = value; }},
      {"cache", [](Options o, Text value) { o.build.cache = truth_in(value); }},
      {"calibration_data",
       [](Options o, Text value) { o.build.calibration.data = os::path_of(value); }},
      {"calibration_method", [](Options o, Text value) { o.build.calibration.method = value; }},
      {"device", [](Options o, Text value) { o.build.device = o.load.device = value; }},
      {"extra_output", [](Options o, Text value) { o.build.extra_outputs.push_back(value); }},
      {"ignore_stored_code",
       [](Options o, Text value) { o.load.ignore_stored_code = truth_in(value); }},
      {"io_format", set_io_format},
      {"latency_factor",
       [](Options o, Text value) { o.build.latency_factor = number_in<double>(value); }},
      {"layer_precision", pin_layers},
      {"max_error", [](Options o, Text value) { o.build.max_error = number_in<double>(value); }},
      {"opt_level", [](Options o, Text value) { o.build.opt_level = number_in<int>(value); }},
      {"plugin",
       [](Options o, Text value) {
         o.load.plugins.push_back(o.build.plugins.emplace_back(os::path_of(value)));
       }},
      {"precision", [](Options o, Text value) { o.build.precision = value; }},
      {"strict", [](Options o, Text value) { o.load.strict = truth_in(value); }},
      {"threads",
       [](Options o, Text value) { o.build.threads = o.load.threads = number_in<int>(value); }},
      {"time_budget",
       [](Options o, Text value) { o.build.time_budget_seconds = number_in<double>(value); }},
      {"vendor_kernels", [](Options o, Text value) { o.build.vendor_kernels = truth_in(value); }},
      {"weights", [](Options o, Text value) { o.build.weights = value; }},
      {"winograd", [](Options o, Text value) { o.build.winograd = truth_in(value); }},
  };
  return table;
}

void set_option(IngotOptions& options, const std::string& name, const std::string& value) {
  const auto setter = setters().find(name);
  if (setter == setters().end()) {
    fail("there is no option called {}; the options are {}", in_quotes(name),
         quoted_names(setters(), [](const auto& entry) { return entry.first; }));
  }
  try {
    setter->second(options, value);
  } catch (const Error& error) {
    fail("option {} is {}, but {}", in_quotes(name), in_quotes(value), error.what());
  }
}

Allocator allocator_of(const IngotAllocator& given) {
  if (given.allocate == nullptr || given.release == nullptr) {
    fail("an allocator needs both allocate and release");
  }
  return [given](size_t bytes) -> Memory {
    void* memory = given.allocate(given.user, bytes, buffer_alignment);
    if (memory == nullptr) return nullptr;
    return {memory, [given](void* unused) { given.release(given.user, unused); }};
  };
}

}  // namespace

const IngotOptions& or_defaults(const IngotOptions* options) {
  static const IngotOptions defaults;
  return options != nullptr ? *options : defaults;
}

extern "C" {

INGOT_API IngotStatus ingot_options_create(IngotOptions** options) {
  return guarded(INGOT_INVALID_ARGUMENT, [&] {
    required(options, "options") = nullptr;
    *options = new IngotOptions;
  });
}

INGOT_API void ingot_options_destroy(IngotOptions* options) { delete options; }

INGOT_API IngotStatus ingot_options_set(IngotOptions* options, const char* name,
                                        const char* value) {
  return guarded(INGOT_INVALID_ARGUMENT, [&] {
    set_option(required(options, "options"), text_of(name, "name"), text_of(value, "value"));
  });
}

INGOT_API IngotStatus ingot_options_set_shape(IngotOptions* options, const char* input, size_t rank,
                                              const int64_t* min, const int64_t* typical,
                                              const int64_t* max) {
  return guarded(INGOT_INVALID_ARGUMENT, [&] {
    const ShapeRange range{shape_from(min, rank), shape_from(typical, rank), shape_from(max, rank)};
    required(options, "options").build.shapes[text_of(input, "input")] = range;
  });
}

INGOT_API IngotStatus ingot_options_add_plugin(IngotOptions* options, const IngotPlugin* plugin) {
  return guarded(INGOT_INVALID_ARGUMENT, [&] {
    if (plugin == nullptr) fail("plugin is null");
    required(options, "options").build.plugins.emplace_back(plugin);
    options->load.plugins.emplace_back(plugin);
  });
}

INGOT_API IngotStatus ingot_options_set_allocator(IngotOptions* options,
                                                  const IngotAllocator* allocator) {
  return guarded(INGOT_INVALID_ARGUMENT, [&] {
    required(options, "options").build.allocator = allocator_of(sized(allocator, "the allocator"));
    options->load.allocator = options->build.allocator;
  });
}

}  // extern "C"
}  // namespace ingot::c_api
