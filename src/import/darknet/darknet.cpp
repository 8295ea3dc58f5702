// Darknet's YOLO detectors, as networks.
#include <cstring>

#include "core/file.h"
#include "core/file_watch.h"
#include "core/text.h"
#include "import/darknet/cfg.h"
#include "ingot/network.h"

namespace ingot {
namespace {

namespace fs = std::filesystem;
using darknet::LineError;
using darknet::Section;
using NetworkValue = Network::Value;

/// These change nothing in a trained network.
constexpr const char* training_keys[] = {"burnin_update",
                                         "clip",
                                         "cls_normalizer",
                                         "counters_per_class",
                                         "delta_normalizer",
                                         "dont_update",
                                         "dropblock",
                                         "dropblock_size_abs",
                                         "dropblock_size_rel",
                                         "focal_loss",
                                         "ignore_thresh",
                                         "iou_loss",
                                         "iou_normalizer",
                                         "iou_thresh",
                                         "iou_thresh_kind",
                                         "jitter",
                                         "label_smooth_eps",
                                         "learning_rate",
                                         "max",
                                         "max_delta",
                                         "obj_normalizer",
                                         "objectness_smooth",
                                         "onlyforward",
                                         "probability",
                                         "random",
                                         "resize",
                                         "show_details",
                                         "stopbackward",
                                         "train_only_bn",
                                         "truth_thresh",
                                         "uc_normalizer"};

/// Hands out the file's numbers in order.
class WeightFile {
 public:
  explicit WeightFile(const fs::path& path) : path_(path), content_(File::open(path).map()) {
    int32_t version[3] = {};
    if (content_.bytes.size() < sizeof version) {
      fail("{} has {} bytes, too few for Darknet's weights", in_quotes(path.string()),
           content_.bytes.size());
    }
    std::memcpy(version, content_.bytes.data(), sizeof version);
    const bool has_wide_counter = int64_t{version[0]} * 10 + version[1] >= 2;
    needed_bytes_ = sizeof version + (has_wide_counter ? 8 : 4);
  }

  /// Past the file's end it gives stand-ins, so that the error can say how much is needed.
  NetworkValue take(Network& network, const Ints& shape) {
    const int64_t first = needed_bytes_;
    needed_bytes_ = checked_add(first, checked_multiply(product(shape), sizeof(float)));
    if (needed_bytes_ <= std::ssize(content_.bytes)) {
      return network.add_constant({DataType::float32, shape, content_.bytes.data() + first});
    }
    return network.add_input(text("missing{}", first), DataType::float32,
                             {shape.begin(), shape.end()});
  }

  void expect_end(const fs::path& cfg) const {
    if (needed_bytes_ == std::ssize(content_.bytes)) return;
    fail("{} has {} bytes, but {} needs {}. Are they of one network, and is the file whole?",
         in_quotes(path_.string()), content_.bytes.size(), in_quotes(cfg.string()), needed_bytes_);
  }

 private:
  fs::path path_;
  SharedBytes content_;
  int64_t needed_bytes_;
};

class DetectorReader {
 public:
  DetectorReader(WeightFile& weights, const DetectionOptions& options)
      : weights_(weights), options_(options) {}

  Network read(std::vector<Section> sections) {
    if (sections.empty() || (sections[0].name != "net" && sections[0].name != "network")) {
      fail("it does not start with [net]");
    }
    if (sections[0].take_integer("letter_box", 0, 0) != 0) {
      log(LogLevel::warning,
          "the network has letter_box=1, so its pictures must keep their proportions, between grey "
          "bars. Use --image-letterbox with the ingot command, and --letterbox with detect.py");
    }
    // The other keys of [net] are about training.
    width_ = sections[0].take_integer("width", 1);
    height_ = sections[0].take_integer("height", 1);
    const int64_t channels = sections[0].take_integer("channels", 1);
    last_ = network_.add_input("images", DataType::float32, {"batch", channels, height_, width_});
    for (Section& section : std::span(sections).subspan(1)) {
      layer_name_ = text("{}_{}", layers_.size(), section.name);
      try {
        last_ = layers_.emplace_back(add_layer(section));
      } catch (const LineError&) {
        throw;
      } catch (const Error& error) {
        throw LineError(section.line, error.what());
      }
      section.expect_nothing_left(training_keys);
    }
    add_detections();
    return std::move(network_);
  }

 private:
  NetworkValue add_layer(Section& section) {
    const std::string& kind = section.name;
    if (kind == "convolutional" || kind == "conv") return convolutional(section);
    if (kind == "maxpool" || kind == "max") return maxpool(section);
    if (kind == "route") return route(section);
    if (kind == "shortcut") return shortcut(section);
    if (kind == "upsample") return upsample(section);
    if (kind == "yolo") return yolo(section);
    if (kind == "dropout") return last_;
    fail(
        "the section {} is not supported. These are: convolutional, dropout, maxpool, route, "
        "shortcut, upsample, yolo",
        in_quotes("[" + kind + "]"));
  }

  NetworkValue add(const std::string& op_type, const std::vector<NetworkValue>& inputs,
                   const Network::Attributes& attributes = {}) {
    return network_.add(op_type, inputs, attributes, text("{}/{}", layer_name_, op_type));
  }
  NetworkValue integer(int64_t value) {
    return network_.add_constant({DataType::int64, {1}, &value});
  }
  Ints shape_of(NetworkValue value) const { return network_.describe(value).shape; }

  NetworkValue activated(NetworkValue x, Section& section, const std::string& fallback) {
    const std::string name = section.take_text("activation", fallback);
    if (name == "linear") return x;
    if (name == "leaky") return add("LeakyRelu", {x}, {{"alpha", 0.1F}});
    if (name == "relu") return add("Relu", {x});
    if (name == "logistic") return add("Sigmoid", {x});
    if (name == "tanh") return add("Tanh", {x});
    if (name == "mish") return add("Mish", {x});
    if (name == "swish") return add("Mul", {x, add("Sigmoid", {x})});
    section.refuse("activation", "must be leaky, linear, logistic, mish, relu, swish or tanh");
  }

  static Ints strides_of(Section& section, int64_t stride) {
    return {section.take_integer("stride_y", 1, stride),
            section.take_integer("stride_x", 1, stride)};
  }

  NetworkValue convolutional(Section& section) {
    const int64_t filters = section.take_integer("filters", 1, 1);
    const int64_t size = section.take_integer("size", 1, 1);
    const int64_t groups = section.take_integer("groups", 1, 1);
    const int64_t given_dilation = section.take_integer("dilation", 1, 1);
    const int64_t dilation = size == 1 ? 1 : given_dilation;
    int64_t padding = section.take_integer("padding", 0, 0);
    if (section.take_integer("pad", 0, 0) != 0) padding = size / 2;
    const int64_t channels = shape_of(last_)[1];
    if (channels % groups != 0) section.refuse("groups", text("there are {} channels", channels));
    const Network::Attributes window{
        {"strides", strides_of(section, section.take_integer("stride", 1, 1))},
        {"pads", Ints(4, padding * dilation)},
        {"dilations", Ints(2, dilation)},
        {"group", groups}};

    const bool is_normalised = section.take_integer("batch_normalize", 0, 0) != 0;
    std::vector<NetworkValue> lists(is_normalised ? 4 : 1);
    for (NetworkValue& list : lists) list = weights_.take(network_, {filters});
    const NetworkValue bias = lists[0];
    const NetworkValue kernel = weights_.take(network_, {filters, channels / groups, size, size});
    NetworkValue y = add("Conv", {last_, kernel, is_normalised ? NetworkValue() : bias}, window);
    if (is_normalised) {
      y = add("BatchNormalization", {y, lists[1], bias, lists[2], lists[3]}, {{"epsilon", 1e-5F}});
    }
    return activated(y, section, "logistic");
  }

  NetworkValue maxpool(Section& section) {
    const int64_t stride = section.take_integer("stride", 1, 1);
    const int64_t size = section.take_integer("size", 1, stride);
    const int64_t padding = section.take_integer("padding", 0, size - 1);
    const int64_t before = padding / 2;
    return add("MaxPool", {last_},
               {{"kernel_shape", Ints(2, size)},
                {"strides", strides_of(section, stride)},
                {"pads", Ints{before, before, padding - before, padding - before}}});
  }

  /// A negative number counts back from the layer that is being read.
  std::vector<NetworkValue> earlier_layers(Section& section, const std::string& key) {
    std::vector<NetworkValue> found;
    for (const int64_t number : section.take_integers(key)) {
      const int64_t index = number < 0 ? std::ssize(layers_) + number : number;
      if (index < 0 || index >= std::ssize(layers_)) {
        section.refuse(key, text("only {} layers come before this one", layers_.size()));
      }
      found.push_back(layers_[index]);
    }
    return found;
  }

  NetworkValue route(Section& section) {
    std::vector<NetworkValue> parts = earlier_layers(section, "layers");
    const int64_t groups = section.take_integer("groups", 1, 1);
    const int64_t group = section.take_integer("group_id", 0, 0);
    if (group >= groups) section.refuse("group_id", text("there are {} groups", groups));
    for (NetworkValue& part : parts) {
      const int64_t channels = shape_of(part)[1];
      if (channels % groups != 0) section.refuse("groups", text("there are {} channels", channels));
      if (groups == 1) continue;
      const int64_t share = channels / groups;
      part = add("Slice", {part, integer(group * share), integer((group + 1) * share), integer(1)});
    }
    return parts.size() == 1 ? parts[0] : add("Concat", parts, {{"axis", 1}});
  }

  NetworkValue shortcut(Section& section) {
    NetworkValue sum = last_;
    for (const NetworkValue addend : earlier_layers(section, "from")) {
      if (shape_of(addend) != shape_of(sum)) {
        section.refuse("from", text("that layer is {} and the one before this is {}",
                                    shape_of(addend), shape_of(sum)));
      }
      sum = add("Add", {sum, addend});
    }
    return activated(sum, section, "linear");
  }

  NetworkValue upsample(Section& section) {
    const auto stride = static_cast<float>(section.take_integer("stride", 1, 2));
    const float scales[] = {1, 1, stride, stride};
    return add("Resize",
               {last_, NetworkValue(), network_.add_constant({DataType::float32, {4}, scales})},
               {{"coordinate_transformation_mode", "asymmetric"}, {"nearest_mode", "floor"}});
  }

  NetworkValue yolo(Section& section) {
    const std::vector<float> anchors = section.take_reals("anchors");
    const int64_t pairs = std::ssize(anchors) / 2;
    if (section.take_integer("num", 1, pairs) != pairs) {
      section.refuse("num", text("anchors lists {} pairs", pairs));
    }
    Network::Attributes fields{{"classes", section.take_integer("classes", 1, 20)},
                               {"anchors", anchors},
                               {"mask", section.take_integers("mask", first_integers(pairs))},
                               {"net_width", width_},
                               {"net_height", height_},
                               {"scale_xy", section.take_real("scale_x_y", 1)},
                               {"new_coords", section.take_integer("new_coords", 0, 0)},
                               {"objectness_threshold", options_.score_threshold}};
    const auto decoded = network_.add_with_outputs(2, "YoloLayer", {last_}, fields, layer_name_);
    if (!scores_.empty() && shape_of(scores_[0])[2] != shape_of(decoded[1])[2]) {
      section.refuse("classes", text("an earlier [yolo] has {}", shape_of(scores_[0])[2]));
    }
    boxes_.push_back(decoded[0]);
    scores_.push_back(decoded[1]);
    // As in Darknet, the last head decides.
    const std::string kind = section.take_text("nms_kind", "default");
    if (kind != "default" && kind != "greedynms" && kind != "diounms") {
      section.refuse("nms_kind", "must be default, greedynms or diounms");
    }
    suppression_ = {{"nms_kind", kind}, {"beta_nms", section.take_real("beta_nms", 0.6F)}};
    // This is what a later layer would read. None does in the usual networks, and it is removed.
    fields["decode"] = 0;
    return add("YoloLayer", {last_}, fields);
  }

  void add_detections() {
    if (boxes_.empty()) fail("it has no [yolo] section, so it is not a detector");
    const NetworkValue boxes = network_.add("Concat", boxes_, {{"axis", 1}}, "all_boxes");
    const NetworkValue scores = network_.add("Concat", scores_, {{"axis", 1}}, "all_scores");
    suppression_["score_threshold"] = options_.score_threshold;
    suppression_["iou_threshold"] = options_.iou_threshold;
    suppression_["max_output_boxes"] = options_.max_detections;
    const auto found =
        network_.add_with_outputs(4, "YoloNMS", {boxes, scores}, suppression_, "nms");
    size_t next = 0;
    for (const char* name : {"count", "boxes", "scores", "classes"}) {
      network_.add_output(name, found[next++]);
    }
  }

  WeightFile& weights_;
  const DetectionOptions& options_;
  Network network_;
  int64_t width_ = 0;
  int64_t height_ = 0;
  std::string layer_name_;
  NetworkValue last_;
  std::vector<NetworkValue> layers_;
  std::vector<NetworkValue> boxes_;
  std::vector<NetworkValue> scores_;
  Network::Attributes suppression_;
};

void check(const DetectionOptions& options) {
  for (const auto& [name, value] :
       {std::pair("score", options.score_threshold), std::pair("IoU", options.iou_threshold)}) {
    if (value >= 0 && value <= 1) continue;
    fail("the {} threshold is {}, but must be from 0 to 1", name, value);
  }
  if (options.max_detections < 1) {
    fail("the most detections are {}, but must be 1 or more", options.max_detections);
  }
}

}  // namespace

Network read_darknet(const fs::path& cfg, const fs::path& weights,
                     const DetectionOptions& options) {
  check(options);
  return watching_files([&] {
    const SharedBytes description = File::open(cfg).map();
    WeightFile weight_file(weights);
    Network network;
    try {
      network = DetectorReader(weight_file, options).read(darknet::parse_cfg(description.bytes));
    } catch (const Error& error) {
      fail("{}: {}", in_quotes(cfg.string()), error.what());
    }
    weight_file.expect_end(cfg);
    return network;
  });
}

}  // namespace ingot
