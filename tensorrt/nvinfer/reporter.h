// The way of messages and failures to a program's logger, so that nothing throws.
#pragma once

#include "nvinfer/conversions.h"

namespace ingot::tensorrt {

class Reporter {
 public:
  explicit Reporter(nv::ILogger* destination) : logger(destination) {}

  /// The result of `action`, or else `fallback`.
  template <class Result, class Action>
  Result guard(Result fallback, const Action& action) const noexcept {
    try {
      const LogScope scope(handler());
      return action();
    } catch (...) {
      report_exception();
      return fallback;
    }
  }
  /// Whether `action` succeeded.
  template <class Action>
  bool attempt(const Action& action) const noexcept {
    return guard(false, [&] {
      action();
      return true;
    });
  }
  /// For an action that gives a pointer.
  template <class Action>
  auto or_null(const Action& action) const noexcept {
    return guard(decltype(action()){}, action);
  }

  LogHandler handler() const;
  void report_error(const char* message) const noexcept;
  void set_recorder(nv::IErrorRecorder* recorder) noexcept;
  nv::IErrorRecorder* recorder() const { return recorder_.get(); }

  /// Without one, errors go to stderr.
  nv::ILogger* logger;

 private:
  void report_exception() const noexcept;

  std::shared_ptr<nv::IErrorRecorder> recorder_;
};

template <class Interface>
class Reporting : public Interface {
 public:
  explicit Reporting(Reporter inherited) : reporter(std::move(inherited)) {}
  void setErrorRecorder(nv::IErrorRecorder* recorder) noexcept final {
    reporter.set_recorder(recorder);
  }
  nv::IErrorRecorder* getErrorRecorder() const noexcept final { return reporter.recorder(); }

  Reporter reporter;
};

/// While it lives, `getLogger` may give this logger.
class GlobalLogger {
 public:
  explicit GlobalLogger(nv::ILogger* logger);
  GlobalLogger(const GlobalLogger&) = delete;
  ~GlobalLogger();

 private:
  nv::ILogger* logger_;
};

/// Throws unless there is a logger, and the program's headers are of this library's major version.
void check_start(const nv::ILogger* logger, int32_t version);

}  // namespace ingot::tensorrt
