#include "nvinfer/config.h"

#include <algorithm>

namespace ingot::tensorrt {
namespace {

using Flag = nv::BuilderFlag;

class ProfileFacade final : public nv::IOptimizationProfile,
                            public std::enable_shared_from_this<ProfileFacade> {
 public:
  explicit ProfileFacade(Reporter reporter) : reporter_(std::move(reporter)) {}

  bool setDimensions(const char* name, nv::OptProfileSelector select,
                     const nv::Dims& dims) noexcept override {
    return reporter_.attempt([&] {
      const Sizes shape = from_nv(dims);
      if (std::ranges::any_of(shape, [](int64_t size) { return size < 0; })) {
        refuse("a profile cannot have the shape ", shape, " for ", quote(from_nv(name)));
      }
      selected(ranges[from_nv(name)], select) = shape;
    });
  }
  nv::Dims getDimensions(const char* name, nv::OptProfileSelector select) const noexcept override {
    return reporter_.guard(invalid_dims, [&] {
      if (!ranges.contains(from_nv(name))) return invalid_dims;
      ShapeRange range = ranges.at(name);
      return to_nv(selected(range, select));
    });
  }
  bool isValid() const noexcept override {
    return std::ranges::all_of(ranges, [](const auto& entry) { return is_rising(entry.second); });
  }

  Profile ranges;

 private:
  Reporter reporter_;
};

std::shared_ptr<const ProfileFacade> shared_profile(const nv::IOptimizationProfile* profile) {
  if (profile == nullptr) refuse("the profile is null");
  return static_cast<const ProfileFacade*>(profile)->shared_from_this();
}

class TimingCacheFacade final : public nv::ITimingCache {
 public:
  TimingCacheFacade(std::string content, Reporter reporter)
      : content_(std::move(content)), reporter_(std::move(reporter)) {}

  /// Adds its timings to those on disk, where builds look for them.
  bool import() const noexcept {
    return reporter_.guard(false,
                           [&] { return import_timing_cache(content_, reporter_.handler()); });
  }
  nv::IHostMemory* serialize() const noexcept override {
    return reporter_.or_null([] { return new_host_memory(export_timings()); });
  }
  bool combine(const nv::ITimingCache& other, bool /*ignores_mismatch*/) noexcept override {
    return import() && static_cast<const TimingCacheFacade&>(other).import();
  }
  bool reset() noexcept override {
    content_.clear();
    return true;
  }

 private:
  std::string content_;
  Reporter reporter_;
};

Calibrator calibrator_of(nv::IInt8Calibrator& source) {
  const auto next_batch = [&source](const std::vector<std::string>& names) {
    std::vector<const char*> texts;
    for (const std::string& name : names) texts.push_back(name.c_str());
    std::vector<void*> addresses(names.size());
    const bool has_more =
        source.getBatch(addresses.data(), texts.data(), static_cast<int32_t>(names.size()));
    return has_more ? addresses : std::vector<void*>();
  };
  const auto read_cache = [&source] {
    size_t length = 0;
    const void* data = source.readCalibrationCache(length);
    return data != nullptr ? std::string(static_cast<const char*>(data), length) : "";
  };
  return {source.getBatchSize(),
          source.getAlgorithm() == nv::CalibrationAlgoType::kMINMAX_CALIBRATION, next_batch,
          read_cache, [&source](const std::string& cache) {
            source.writeCalibrationCache(cache.data(), cache.size());
          }};
}

/// Turns Ingot's reports into the starts and ends of phases. The last phase ends with it.
class MonitoredPhase {
 public:
  explicit MonitoredPhase(nv::IProgressMonitor& monitor) : monitor_(monitor) {}
  MonitoredPhase(const MonitoredPhase&) = delete;
  ~MonitoredPhase() { finish(); }

  void report(std::string_view phase, size_t done, size_t total) {
    if (phase != name_) {
      finish();
      name_ = phase;
      monitor_.phaseStart(name_.c_str(), nullptr, static_cast<int32_t>(std::max<size_t>(total, 1)));
    }
    const auto step = static_cast<int32_t>(std::max<size_t>(done, 1) - 1);
    if (!monitor_.stepComplete(name_.c_str(), step))
      refuse("the progress monitor has stopped the build");
  }

 private:
  void finish() {
    if (!name_.empty()) monitor_.phaseFinish(name_.c_str());
  }

  nv::IProgressMonitor& monitor_;
  std::string name_;
};

class ConfigFacade final : public nv::IBuilderConfig {
 public:
  explicit ConfigFacade(Reporter reporter) : reporter_(std::move(reporter)) {}

  void reset() noexcept override { own_ = {}; }
  void setFlags(nv::BuilderFlags flags) noexcept override { own_.flags = flags; }
  nv::BuilderFlags getFlags() const noexcept override { return own_.flags; }
  void setBuilderOptimizationLevel(int32_t level) noexcept override { own_.level = level; }
  int32_t getBuilderOptimizationLevel() const noexcept override { return own_.level; }
  void setProgressMonitor(nv::IProgressMonitor* monitor) noexcept override {
    own_.monitor = monitor;
  }
  nv::IProgressMonitor* getProgressMonitor() const noexcept override { return own_.monitor; }

  int32_t addOptimizationProfile(const nv::IOptimizationProfile* profile) noexcept override {
    return reporter_.guard(-1, [&] {
      own_.profiles.push_back(shared_profile(profile));
      return getNbOptimizationProfiles() - 1;
    });
  }
  int32_t getNbOptimizationProfiles() const noexcept override {
    return static_cast<int32_t>(own_.profiles.size());
  }
  void setInt8Calibrator(nv::IInt8Calibrator* calibrator) noexcept override {
    own_.calibrator = calibrator;
  }
  nv::IInt8Calibrator* getInt8Calibrator() const noexcept override { return own_.calibrator; }
  bool setCalibrationProfile(const nv::IOptimizationProfile* profile) noexcept override {
    return reporter_.attempt([&] { own_.calibration_profile = shared_profile(profile); });
  }
  const nv::IOptimizationProfile* getCalibrationProfile() noexcept override {
    return own_.calibration_profile.get();
  }

  nv::ITimingCache* createTimingCache(const void* data, size_t size) const noexcept override {
    return reporter_.or_null([&] {
      const auto* text = static_cast<const char*>(data);
      return new TimingCacheFacade(text != nullptr ? std::string(text, size) : "", reporter_);
    });
  }
  bool setTimingCache(const nv::ITimingCache& cache, bool /*ignores_mismatch*/) noexcept override {
    own_.timing_cache = &cache;
    return static_cast<const TimingCacheFacade&>(cache).import();
  }
  const nv::ITimingCache* getTimingCache() const noexcept override { return own_.timing_cache; }

  void setDefaultDeviceType(nv::DeviceType type) noexcept override { own_.device = type; }
  nv::DeviceType getDefaultDeviceType() const noexcept override { return own_.device; }
  void setMemoryPoolLimit(nv::MemoryPoolType pool, size_t size) noexcept override {
    reporter_.attempt([&] { own_.pool_limits[pool] = size; });
  }
  size_t getMemoryPoolLimit(nv::MemoryPoolType pool) const noexcept override {
    const auto found = own_.pool_limits.find(pool);
    return found != own_.pool_limits.end() ? found->second : 0;
  }

  BuilderConfig settings() const {
    check_platform();
    BuilderConfig result{.allows_int8 = getFlag(Flag::kINT8),
                         .allows_fp8 = getFlag(Flag::kFP8),
                         .allows_fp16 = getFlag(Flag::kFP16),
                         .allows_bf16 = getFlag(Flag::kBF16),
                         .allows_tf32 = getFlag(Flag::kTF32),
                         .uses_cache = !getFlag(Flag::kDISABLE_TIMING_CACHE),
                         .optimization_level = own_.level};
    if (getFlag(Flag::kPREFER_PRECISION_CONSTRAINTS) || getFlag(Flag::kSTRICT_TYPES)) {
      result.constraints = Constraints::preferred;
    }
    if (getFlag(Flag::kOBEY_PRECISION_CONSTRAINTS)) result.constraints = Constraints::obeyed;
    for (const auto& profile : own_.profiles) result.profiles.push_back(profile->ranges);
    if (own_.calibration_profile) result.calibration_profile = own_.calibration_profile->ranges;
    // Programs leave a freed calibrator in a config that no longer asks for INT8.
    if (own_.calibrator != nullptr && result.allows_int8)
      result.calibrator = calibrator_of(*own_.calibrator);
    if (own_.monitor != nullptr) {
      result.progress =
          std::bind_front(&MonitoredPhase::report, std::make_shared<MonitoredPhase>(*own_.monitor));
    }
    return result;
  }

 private:
  struct Own {
    nv::BuilderFlags flags = nv::detail::bit(Flag::kTF32);
    int32_t level = 3;
    nv::DeviceType device = nv::DeviceType::kGPU;
    std::vector<std::shared_ptr<const ProfileFacade>> profiles;
    std::shared_ptr<const ProfileFacade> calibration_profile;
    nv::IInt8Calibrator* calibrator = nullptr;
    nv::IProgressMonitor* monitor = nullptr;
    const nv::ITimingCache* timing_cache = nullptr;
    std::map<nv::MemoryPoolType, size_t> pool_limits;
  };

  void check_platform() const {
    if (getFlag(Flag::kSAFETY_SCOPE)) refuse("Ingot has no safety runtime; clear kSAFETY_SCOPE");
    if (own_.device != nv::DeviceType::kDLA) return;
    if (!getFlag(Flag::kGPU_FALLBACK))
      refuse("Ingot has no back end for the DLA; set kGPU_FALLBACK");
    reporter_.handler()(LogLevel::warning,
                        "Ingot has no back end for the DLA, so no layer runs there");
  }

  Reporter reporter_;
  Own own_;
};

}  // namespace

std::shared_ptr<nv::IOptimizationProfile> make_profile(const Reporter& reporter) {
  return std::make_shared<ProfileFacade>(reporter);
}

nv::IBuilderConfig* new_config(const Reporter& reporter) { return new ConfigFacade(reporter); }

BuilderConfig settings_of(nv::IBuilderConfig& config) {
  return static_cast<ConfigFacade&>(config).settings();
}

}  // namespace ingot::tensorrt
