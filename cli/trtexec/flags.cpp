#include "trtexec/flags.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <ctime>
#include <iomanip>
#include <iostream>
#include <mutex>

#include "ingot/error.h"
#include "io/terminal.h"

namespace ingot::cli::trtexec {
namespace {

using Names = std::vector<std::string>;

const Names& with_value() {
  static const Names names = split(
      "onnx saveEngine loadEngine minShapes optShapes maxShapes shapes calib layerPrecisions "
      "layerOutputTypes precisionConstraints inputIOFormats outputIOFormats loadInputs warmUp "
      "duration iterations avgRuns percentile builderOptimizationLevel timingCacheFile infStreams "
      "staticPlugins device exportOutput exportTimes exportProfile exportLayerInfo "
      "profilingVerbosity",
      ' ');
  return names;
}

const Names& switches() {
  static const Names names = split(
      "fp16 bf16 int8 fp8 best noTF32 stronglyTyped noDataTransfers includeDataTransfers "
      "skipInference dumpOutput dumpProfile dumpLayerInfo verbose help",
      ' ');
  return names;
}

const Names& meaningless() {
  static const Names names = split(
      "explicitBatch explicitPrecision minTiming maxBatch heuristic avgTiming tacticSources "
      "separateProfileRun memPoolSize workspace useCudaGraph noCudaGraph useSpinWait noSpinWait "
      "setPluginsToSerialize threads versionCompatible hardwareCompatibilityLevel sparsity "
      "allowGPUFallback maxAuxStreams preview useManagedMemory exposeDMA noBuilderCache "
      "adjustForDLA allocationStrategy allowWeightStreaming asyncFileReader decomposableAttentions "
      "directIO dumpKernelText dumpOptimizationProfile dumpRefit errorOnTimingCacheMiss "
      "excludeLeanRuntime idleTime ignoreParsedPluginLibs int4 l2LimitForTiling leanDLLPath "
      "maxTactics monitorMemory noCompilationCache nvtxMode persistentCacheRatio "
      "pluginInstanceNorm runtimePlatform sleepTime tempdir tempfileControls "
      "tilingOptimizationLevel timeDeserialize useRuntime weightStreamingBudget "
      "minShapesCalib optShapesCalib maxShapesCalib calibProfile",
      ' ');
  return names;
}

/// To ignore one of these would change the engine or what is written.
const Names& unsupported() {
  static const Names names = split(
      "useDLACore buildDLAStandalone layerDeviceTypes reportCapabilityDLA "
      "uint8AsymmetricQuantizationDLA safe restricted consistency safetyPlugins uff uffInput "
      "uffNHWC deploy model output serialized batch refit refitFromOnnx timeRefit stripWeights "
      "stripAllWeights weightless profile useProfile markDebug markUnfusedTensorsAsDebugTensors "
      "saveDebugTensors saveAllDebugTensors dumpRawBindingsToFile distributiveIndependence "
      "enablePluginOverride getPlanVersionOnly remoteAutoTuningConfig cpuOnly",
      ' ');
  return names;
}

const std::map<std::string, std::string>& synonyms() {
  static const std::map<std::string, std::string> names{{"streams", "infStreams"},
                                                        {"plugins", "staticPlugins"},
                                                        {"dynamicPlugins", "staticPlugins"},
                                                        {"buildOnly", "skipInference"},
                                                        {"vc", "versionCompatible"},
                                                        {"pi", "pluginInstanceNorm"},
                                                        {"-h", "help"},
                                                        {"-v", "verbose"}};
  return names;
}

bool is_among(const std::string& name, const Names& names) {
  return std::ranges::count(names, name) > 0;
}

double parse_number(const std::string& name, const std::string& digits, double least) {
  constexpr double most = 1e9;
  double number = 0;
  const auto parsed = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  if (parsed.ec == std::errc() && parsed.ptr == digits.data() + digits.size() && number >= least &&
      number <= most) {
    return number;
  }
  throw Error("--" + name + " takes a number from " + with_digits(least, 3) + " up, not " +
              in_quotes(digits));
}

}  // namespace

void report(char severity, const std::string& message) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  const std::time_t now = std::time(nullptr);
  std::ostream& stream = severity == 'W' || severity == 'E' ? std::cerr : std::cout;
  for (const std::string& line : split(message, '\n')) {
    stream << std::put_time(std::localtime(&now), "[%m/%d/%Y-%H:%M:%S] [") << severity << "] "
           << printable(line) << '\n'
           << std::flush;
  }
}

Flags::Flags(const std::vector<std::string>& words) {
  for (const std::string& word : words) {
    const size_t equals = std::min(word.find('='), word.size());
    std::string name = word.starts_with("--") ? word.substr(2, equals - 2) : "";
    if (word == "-h" || word == "-v") name = word;
    if (synonyms().contains(name)) name = synonyms().at(name);
    const bool has_value = equals + 1 < word.size();
    if (is_among(name, meaningless())) {
      if (!has(name)) report('I', "--" + name + " has no meaning in Ingot, and is ignored");
    } else if (is_among(name, unsupported())) {
      throw Error("--" + name + " is not supported by Ingot");
    } else if (!is_among(name, with_value()) && !is_among(name, switches())) {
      throw Error("Unknown option: " + word);
    } else if (has_value != is_among(name, with_value())) {
      throw Error("--" + name +
                  (has_value ? " takes no value" : " needs a value, as in --" + name + "=VALUE"));
    }
    values_[name].push_back(has_value ? word.substr(equals + 1) : "");
  }
}

std::string Flags::help() {
  return "These flags mean what they do in TensorRT's trtexec.\n\nWith =VALUE: --" +
         joined(with_value(), " --") + "\n\nAlone: --" + joined(switches(), " --") +
         "\n\nIgnored: --" + joined(meaningless(), " --") + "\n";
}

std::string Flags::text(const std::string& name) const {
  return has(name) ? values_.at(name).back() : "";
}

std::vector<std::string> Flags::all(const std::string& name) const {
  return has(name) ? values_.at(name) : Names();
}

double Flags::number(const std::string& name, double fallback, double least) const {
  return has(name) ? parse_number(name, text(name), least) : fallback;
}

std::vector<double> Flags::numbers(const std::string& name, const std::string& fallback) const {
  std::vector<double> list;
  for (const std::string& digits : split(has(name) ? text(name) : fallback, ',')) {
    list.push_back(parse_number(name, digits, 0));
  }
  return list;
}

Flags::Pairs Flags::pairs(const std::string& name) const {
  Pairs list;
  for (const std::string& given : all(name)) {
    for (const std::string& entry : split(given, ',')) {
      // A quoted name ends at its quote, so that the value may be a path with a colon.
      const size_t quote = entry.starts_with('\'') ? entry.find("':", 1) : std::string::npos;
      const size_t colon = quote != std::string::npos ? quote + 1 : entry.rfind(':');
      if (colon == std::string::npos)
        throw Error("--" + name + " takes name:value, not " + in_quotes(entry));
      const size_t margin = quote != std::string::npos ? 1 : 0;
      list.emplace_back(entry.substr(margin, colon - 2 * margin), entry.substr(colon + 1));
    }
  }
  return list;
}

}  // namespace ingot::cli::trtexec
