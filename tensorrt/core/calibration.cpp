#include "core/calibration.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace ingot::tensorrt {
namespace {

/// The lines of a calibration cache for the ranges that are set on tensors.
std::string set_ranges_of(const NetworkDefinition& network) {
  constexpr float levels = 127;
  std::ostringstream lines;
  for (const NetworkTensor& tensor : network.tensors) {
    if (!tensor.dynamic_range) continue;
    const auto [low, high] = *tensor.dynamic_range;
    const float scale = std::max(std::abs(low), std::abs(high)) / levels;
    lines << (tensor.model != nullptr ? tensor.name_in_model : tensor.name) << ": " << std::hex
          << std::bit_cast<uint32_t>(scale) << '\n';
  }
  return lines.str();
}

/// An engine that changes nothing brings each batch from its addresses to the host.
class BatchReader {
 public:
  BatchReader(const NetworkDefinition& source, const Calibrator& calibrator, const Profile& batches)
      : calibrator_(calibrator) {
    Network network;
    const Location location = default_device() == "cpu" ? Location::host : Location::device;
    for (const NetworkTensor* input : source.inputs) {
      Sizes shape = batches.at(input->name).opt;
      if (source.options.has_implicit_batch) shape.at(0) = calibrator.batch_size;
      const DataType type = input->wanted_type.value();
      const std::string number = std::to_string(names_.size());
      network.add_output("y" + number,
                         network.add_input("x" + number, type, {shape.begin(), shape.end()}));
      views_["x" + number] = {type, shape, nullptr, location};
      names_.push_back(input->name);
    }
    copier_ = build(network, {.device = default_device(), .opt_level = 0, .cache = false});
  }

  std::optional<CalibrationOptions::Sample> operator()() {
    const std::vector<void*> addresses = calibrator_.next_batch(names_);
    if (addresses.empty()) return std::nullopt;
    if (addresses.size() != names_.size()) {
      refuse("the calibrator gave ", addresses.size(), " addresses for ", names_.size(), " inputs");
    }
    for (size_t i = 0; i < names_.size(); ++i) {
      if (addresses[i] == nullptr) refuse("the calibrator gave no address for ", quote(names_[i]));
      views_.at(message_of('x', i)).data = addresses[i];
    }
    const Outputs copies = copier_->run(views_);
    CalibrationOptions::Sample sample;
    for (size_t i = 0; i < names_.size(); ++i) sample[names_[i]] = copies.at(message_of('y', i));
    return sample;
  }

 private:
  Calibrator calibrator_;
  std::vector<std::string> names_;
  Inputs views_;
  std::optional<Engine> copier_;
};

}  // namespace

Engine build_calibrated(Translation& translation, const std::optional<Calibrator>& calibrator,
                        const Profile& batches, BuildOptions options) {
  const std::string set_ranges = set_ranges_of(translation.definition);
  if (!calibrator && set_ranges.empty()) {
    refuse("INT8 needs a calibrator or dynamic ranges, unless the model is quantised already");
  }
  std::string cache = calibrator ? calibrator->read_cache() : "TRT-101600-MinMaxCalibration";
  if (cache.empty()) {
    BuildOptions sampled = options;
    sampled.calibration.method = calibrator->is_minmax ? "minmax" : "entropy";
    sampled.calibration.next_sample = BatchReader(translation.definition, *calibrator, batches);
    if (!set_ranges.empty()) sampled.opt_level = 0;
    Engine engine = build(translation.network, sampled);
    cache = engine.calibration_cache();
    calibrator->write_cache(cache);
    if (set_ranges.empty()) return engine;
  }
  // Programs that read a file as text may count its closing zero.
  cache.erase(cache.find_last_not_of('\0') + 1);
  options.calibration.cache = cache + '\n' + set_ranges;
  return build(translation.network, options);
}

}  // namespace ingot::tensorrt
