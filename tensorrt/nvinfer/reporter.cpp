#include "nvinfer/reporter.h"

#include <algorithm>
#include <cstdio>
#include <mutex>

#include "NvInferPlugin.h"

namespace ingot::tensorrt {
namespace {

using Severity = nv::ILogger::Severity;

struct LiveLoggers {
  std::mutex mutex;
  std::vector<nv::ILogger*> loggers;
};

/// Never destroyed, as a program's static objects may hold builders.
LiveLoggers& live_loggers() {
  static auto* all = new LiveLoggers;
  return *all;
}

}  // namespace

LogHandler Reporter::handler() const {
  if (logger == nullptr) return {};
  return [destination = logger](LogLevel level, std::string_view message) {
    constexpr Severity severities[] = {Severity::kVERBOSE, Severity::kINFO, Severity::kWARNING};
    destination->log(severities[static_cast<int>(level)], std::string(message).c_str());
  };
}

void Reporter::report_error(const char* message) const noexcept {
  if (recorder_) {
    char start[nv::IErrorRecorder::kMAX_DESC_LENGTH + 1];
    std::snprintf(start, sizeof start, "%s", message);
    recorder_->reportError(nv::ErrorCode::kUNSPECIFIED_ERROR, start);
  }
  try {
    if (logger != nullptr) return logger->log(Severity::kERROR, message);
  } catch (...) {
    std::fputs("ingot: error: the logger threw an exception\n", stderr);
  }
  std::fprintf(stderr, "ingot: error: %s\n", message);
}

void Reporter::report_exception() const noexcept {
  try {
    throw;
  } catch (const std::bad_alloc&) {
    report_error("out of memory");
  } catch (const std::exception& error) {
    report_error(error.what());
  } catch (...) {
    report_error("a callback threw an exception");
  }
}

void Reporter::set_recorder(nv::IErrorRecorder* recorder) noexcept {
  attempt([&] {
    recorder_.reset();
    if (recorder == nullptr) return;
    recorder->incRefCount();
    recorder_.reset(recorder, [](nv::IErrorRecorder* unused) { unused->decRefCount(); });
  });
}

GlobalLogger::GlobalLogger(nv::ILogger* logger) : logger_(logger) {
  const std::lock_guard lock(live_loggers().mutex);
  live_loggers().loggers.push_back(logger);
}

GlobalLogger::~GlobalLogger() {
  const std::lock_guard lock(live_loggers().mutex);
  std::vector<nv::ILogger*>& loggers = live_loggers().loggers;
  loggers.erase(std::ranges::find(loggers, logger_));
}

void check_start(const nv::ILogger* logger, int32_t version) {
  if (logger == nullptr) refuse("the logger is null");
  if (version / NV_TENSORRT_VERSION_INT(1, 0, 0) == NV_TENSORRT_MAJOR) return;
  refuse("the program was compiled with the headers of version ", version,
         ", but runs with the library of version ", NV_TENSORRT_VERSION);
}

}  // namespace ingot::tensorrt

nvinfer1::ILogger* getLogger() noexcept {
  auto& [mutex, loggers] = ingot::tensorrt::live_loggers();
  const std::lock_guard lock(mutex);
  return loggers.empty() ? nullptr : loggers.back();
}

int32_t getInferLibVersion() noexcept { return NV_TENSORRT_VERSION; }
int32_t getInferLibMajorVersion() noexcept { return NV_TENSORRT_MAJOR; }
int32_t getInferLibMinorVersion() noexcept { return NV_TENSORRT_MINOR; }
int32_t getInferLibPatchVersion() noexcept { return NV_TENSORRT_PATCH; }
int32_t getInferLibBuildVersion() noexcept { return NV_TENSORRT_BUILD; }
bool initLibNvInferPlugins(void* /*logger*/, const char* /*libNamespace*/) { return true; }
