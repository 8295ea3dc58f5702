#include "nms.h"

#include <algorithm>
#include <bit>
#include <functional>

namespace ingot::plugin {
namespace {

using nms::Kept;
using nms::Key;
/// On a GPU its pointers may be to halves, which changes nothing of its layout.
using Problem = nms::Problem<float>;

int64_t image_count(const Call& call) { return call.input(1).shape()[0]; }

Problem problem_of(const Call& call, const nms::Rules& rules) {
  constexpr int64_t most_pairs = 2'000'000'000;
  const std::span boxes = call.input(0).shape();
  const std::span scores = call.input(1).shape();
  require(std::max({scores[1], scores[2], scores[1] * scores[2]}) <= most_pairs,
          "an image has more than 2,000,000,000 scores");
  const bool has_box_for_each_class = boxes.size() == 4 && boxes[2] != 1;
  require(!has_box_for_each_class || boxes[2] == scores[2],
          "there must be one box for all classes, or one for each");
  const bool has_anchors = call.has_input(2);
  const int64_t anchor_sets = has_anchors ? call.input(2).shape()[0] : 1;
  require(anchor_sets == 1 || anchor_sets == scores[0],
          "there must be one set of anchors for all images, or one for each");
  return {rules,
          static_cast<int>(scores[1]),
          static_cast<int>(scores[2]),
          has_box_for_each_class,
          anchor_sets > 1,
          static_cast<const float*>(call.input(0).address()),
          static_cast<const float*>(call.input(1).address()),
          has_anchors ? static_cast<const float*>(call.input(2).address()) : nullptr,
          call.output(0).data<int32_t>(),
          static_cast<float*>(call.output(1).address()),
          static_cast<float*>(call.output(2).address()),
          call.output(3).address(),
          rules.gives_positions ? call.output(4).data<int32_t>() : nullptr};
}

/// Cuts a workspace into lists, which must come by falling alignment. With none, it only counts.
class Carver {
 public:
  explicit Carver(void* workspace) : start_(static_cast<char*>(workspace)) {}

  template <class T>
  T* take(int64_t count) {
    T* list = start_ != nullptr ? reinterpret_cast<T*>(start_ + bytes) : nullptr;
    bytes += count * sizeof(T);
    return list;
  }

  size_t bytes = 0;

 private:
  char* start_;
};

struct CpuScratch {
  Kept* kept;
  Key* keys;
  int* class_visits;
};

int64_t key_capacity(const Problem& problem) {
  return std::min(int64_t{problem.pair_count()}, 2 * int64_t{problem.rules.most_visits});
}

CpuScratch cpu_scratch(const Problem& problem, int64_t images, Carver& carver) {
  return {carver.take<Kept>(images * problem.rules.most_outputs),
          carver.take<Key>(images * key_capacity(problem)),
          carver.take<int>(images * problem.class_count)};
}

nms::Scratch gpu_scratch(const Problem& problem, int64_t images, Carver& carver) {
  return {carver.take<Kept>(images * problem.rules.most_outputs),
          carver.take<int>(images * nms::bin_count),
          carver.take<int>(images * nms::bin_count),
          carver.take<int>(images * nms::bin_count),
          carver.take<int>(images * problem.class_count),
          carver.take<int>(images),
          carver.take<unsigned>(images * problem.pair_count())};
}

/// The keys of the best `most_visits` candidates, and perhaps of more, in no order.
std::span<Key> find_candidates(const Problem& problem, int64_t image, Key* keys) {
  // Few scores pass, so they are first tested in groups, which compilers turn into vectors.
  constexpr int group_size = 16;
  const float* scores = problem.scores_of(image);
  const int pair_count = problem.pair_count();
  const int64_t limit = problem.rules.most_visits;
  float least = problem.rules.least_score;
  int64_t count = 0;
  for (int first = 0; first < pair_count; first += group_size) {
    if (first + group_size <= pair_count) {
      int passing = 0;
      for (int i = 0; i < group_size; ++i) passing += scores[first + i] >= least ? 1 : 0;
      if (passing == 0) continue;
    }
    for (int pair = first; pair < std::min(first + group_size, pair_count); ++pair) {
      if (scores[pair] < least || !problem.is_candidate(scores[pair], pair)) continue;
      keys[count++] = nms::make_key(std::bit_cast<unsigned>(scores[pair]), pair);
      if (count < 2 * limit) continue;
      std::nth_element(keys, keys + limit - 1, keys + count, std::greater());
      least = scores[nms::index_of(keys[limit - 1])];
      count = limit;
    }
  }
  return {keys, static_cast<size_t>(count)};
}

void suppress_image(const Problem& problem, int64_t image, const CpuScratch& scratch) {
  const nms::Rules& rules = problem.rules;
  Kept* kept = scratch.kept + image * rules.most_outputs;
  int* visits = scratch.class_visits + image * problem.class_count;
  std::fill_n(visits, problem.class_count, 0);
  // A heap sorts only as many candidates as are visited.
  std::span<Key> heap =
      find_candidates(problem, image, scratch.keys + image * key_capacity(problem));
  std::ranges::make_heap(heap);
  int count = 0;
  for (int visit = 0; !heap.empty() && visit < rules.most_visits && count < rules.most_outputs;
       ++visit) {
    const unsigned pair = nms::index_of(heap.front());
    std::ranges::pop_heap(heap);
    heap = heap.first(heap.size() - 1);
    const int label = rules.ignores_classes ? 0 : static_cast<int>(pair % problem.class_count);
    if (visits[label]++ >= rules.most_visits_of_class) continue;
    const nms::Box box = nms::in_order(problem.box_of(image, pair));
    const auto suppresses = [&](const Kept& other) {
      return other.label == label && nms::overlaps(other.box, box, rules);
    };
    if (std::any_of(kept, kept + count, suppresses)) continue;
    problem.write_detection(image, count, pair);
    kept[count++] = {box, label, pair};
  }
  problem.found_counts[image] = count;
  for (int place = count; place < rules.most_outputs; ++place) problem.write_padding(image, place);
}

}  // namespace

void Nms::infer_detections(Inference& inference, bool counts_are_a_column) const {
  const TensorType boxes = inference.input(0);
  const TensorType scores = inference.input(1);
  require(boxes.type == DataType::float32 || boxes.type == DataType::float16,
          "the boxes must be float32 or float16");
  require(scores.type == boxes.type, "the boxes and the scores must be of one type");
  require(boxes.shape.size() == 3 || boxes.shape.size() == 4,
          "the boxes must be [images, boxes, 4] or [images, boxes, 1 or classes, 4]");
  require(scores.shape.size() == 3 || scores.shape.size() == 4,
          "the scores must be [images, boxes, classes]");
  if (scores.shape.size() == 4)
    inference.require_equal(scores.shape[3], 1, "the scores' last size");
  inference.require_equal(boxes.shape.back(), 4, "the boxes' last size");
  inference.require_equal(boxes.shape[0], scores.shape[0], "the images with boxes and with scores");
  inference.require_equal(boxes.shape[1], scores.shape[1], "the boxes and the rows of scores");
  if (boxes.shape.size() == 4 && boxes.shape[2].number().value_or(1) != 1) {
    inference.require_equal(boxes.shape[2], scores.shape[2], "the classes of boxes and of scores");
  }
  const Size images = scores.shape[0];
  const Size places = rules_.most_outputs;
  TensorType counts{DataType::int32, {images}};
  if (counts_are_a_column) counts.shape.emplace_back(1);
  inference.add_output(counts);
  inference.add_output({boxes.type, {images, places, 4}});
  inference.add_output({boxes.type, {images, places}});
  inference.add_output({rules_.has_real_classes ? boxes.type : DataType::int32, {images, places}});
  if (rules_.gives_positions) inference.add_output({DataType::int32, {images, places}});
}

size_t Nms::workspace_bytes(const Call& call) const {
  const Problem problem = problem_of(call, rules_);
  Carver carver(nullptr);
  if (call.is_on_gpu()) {
    gpu_scratch(problem, image_count(call), carver);
  } else {
    cpu_scratch(problem, image_count(call), carver);
  }
  return carver.bytes;
}

void Nms::run_cpu(const Call& call) const {
  const Problem problem = problem_of(call, rules_);
  Carver carver(call.workspace());
  const CpuScratch scratch = cpu_scratch(problem, image_count(call), carver);
  call.parallel_for(image_count(call),
                    [&](int64_t image) { suppress_image(problem, image, scratch); });
}

void Nms::run_cuda(const Call& call) const {
  // Enough blocks to fill a large GPU, if each thread then still has a few scores.
  constexpr int64_t enough_blocks = 256;
  constexpr int64_t least_scores_per_block = 4 * nms::block_threads;
  const Problem problem = problem_of(call, rules_);
  const int64_t images = image_count(call);
  if (images == 0) return;
  Carver carver(call.workspace());
  const nms::Scratch scratch = gpu_scratch(problem, images, carver);
  const int64_t counters = scratch.sorted_counts - scratch.bin_sizes;
  const int64_t parts =
      std::min(problem.pair_count() / least_scores_per_block + 1, enough_blocks / images + 1);
  const Grid spread{{images, parts, 1}, {nms::block_threads, 1, 1}};
  call.launch("clear_counters", Grid::covering(counters), scratch.bin_sizes, counters);
  call.launch("count_bins", spread, problem, scratch);
  call.launch("fill_bins", spread, problem, scratch);
  call.launch("suppress", {{images, 1, 1}, spread.threads}, problem, scratch);
}

}  // namespace ingot::plugin
