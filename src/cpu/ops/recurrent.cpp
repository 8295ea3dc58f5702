// The steps in time of an RNN, GRU or LSTM.
#include <algorithm>

#include "cpu/conv/panels.h"
#include "cpu/device/queue.h"
#include "cpu/tactics.h"
#include "plan/steps/recurrent.h"

namespace ingot::cpu {
namespace {

using formulas::Activation;
using formulas::Cell;

/// R, in panels. A GRU that resets first multiplies its last gate by another vector, so that gate
/// is a matrix of its own.
class StateWeights {
 public:
  StateWeights(const Kernels& kernels, const Cell& cell, int64_t hidden)
      : late_start((cell.gates - (cell.resets_first ? 1 : 0)) * hidden),
        early(kernels, hidden, late_start),
        late(kernels, hidden, cell.gates * hidden - late_start),
        hidden_(hidden),
        rows_(cell.gates * hidden) {}

  /// Of one direction.
  int64_t floats() const { return early.floats() + late.floats(); }

  void pack(const float* weights, int64_t directions, float* to) const {
    for (int64_t i = 0; i < directions; ++i, weights += rows_ * hidden_, to += floats()) {
      early.pack_all(float_view(weights, 1, hidden_), to);
      late.pack_all(float_view(weights + late_start * hidden_, 1, hidden_), to + early.floats());
    }
  }

  const int64_t late_start;
  const Panels early;
  const Panels late;

 private:
  int64_t hidden_;
  int64_t rows_;
};

/// `Cell::advance` for all hidden units at once. Results may take an operand's place.
class VectorCell {
 public:
  VectorCell(const Kernels& kernels, const Cell& cell, int64_t hidden)
      : kernels_(kernels), cell_(cell), hidden_(hidden) {}

  void apply(ScalarOp op, const float* a, const float* b, float* result, int64_t gates = 1) const {
    kernels_.apply({{op}, {{a, 0, 1}, {b, 0, 1}}, result, 0, 1, gates * hidden_});
  }

  void activate(int which, const float* x, float* result, int64_t gates = 1) const {
    const Activation::Kind kind = cell_.activations[which].kind;
    if (std::isinf(cell_.clip) && kind == Activation::Kind::sigmoid) {
      apply(ScalarOp::sigmoid, x, x, result, gates);
    } else if (std::isinf(cell_.clip) && kind == Activation::Kind::tanh) {
      apply(ScalarOp::tanh, x, x, result, gates);
    } else {
      std::transform(x, x + gates * hidden_, result,
                     [&](float value) { return cell_.activate(which, value); });
    }
  }

  /// `sums` holds the gates in ONNX's order.
  void finish_lstm(float* sums, const float* peepholes, float* memory, float* state) const {
    float* input = sums;
    float* output = sums + hidden_;
    float* forget = sums + 2 * hidden_;
    float* candidate = sums + 3 * hidden_;
    const auto open = [&](int64_t gate) {
      float* sum = sums + gate * hidden_;
      for (int64_t i = 0; i < hidden_; ++i) sum[i] += peepholes[gate * hidden_ + i] * memory[i];
      activate(0, sum, sum);
    };
    if (peepholes == nullptr) {
      activate(0, sums, sums, 3);
    } else {
      open(0);
      open(2);
    }
    if (cell_.couples_gates) std::transform(input, output, forget, [](float x) { return 1 - x; });
    activate(1, candidate, candidate);
    for (int64_t i = 0; i < hidden_; ++i)
      memory[i] = forget[i] * memory[i] + input[i] * candidate[i];
    if (peepholes != nullptr) open(1);
    activate(2, memory, candidate);
    apply(ScalarOp::mul, output, candidate, state);
  }

  /// `sums` holds the update gate, the reset gate, and the last gate's whole sum.
  void finish_gru(float* sums, float* state) const {
    float* candidate = sums + 2 * hidden_;
    activate(1, candidate, candidate);
    for (int64_t i = 0; i < hidden_; ++i) {
      state[i] = (1 - sums[i]) * candidate[i] + sums[i] * state[i];
    }
  }

 private:
  const Kernels& kernels_;
  const Cell& cell_;
  int64_t hidden_;
};

class RecurrentRun {
 public:
  using Fixed = StepContext;

  RecurrentRun(const Fixed& fixed, const SymbolValues& symbols)
      : fixed_(fixed),
        desc_(fixed.step.get<RecurrentDesc>()),
        hidden_(fixed.step.outputs[0].shape[3].evaluate(symbols)),
        width_(desc_.op->gates() * hidden_),
        layout_(fixed.kernels, desc_.op->cells.front(), hidden_) {
    const int64_t directions = desc_.op->directions();
    const int64_t lanes = directions * fixed.step.outputs[1].shape[1].evaluate(symbols);
    sums_ = workspace.add(lanes * width_);
    reset_states_ = workspace.add(lanes * hidden_);
    rows_ = workspace.add<const float*>(lanes);
    if (desc_.weights == nullptr) packed_ = workspace.add(directions * layout_.floats());
  }

  void bind(const Binding& binding) {
    run_ = sequences_of(fixed_.step, binding);
    memory_ = Workspace::of(binding);
    weights_ =
        desc_.weights != nullptr ? static_cast<float*>(binding.weights) : packed_.in(memory_);
    queue_ = &dynamic_cast<ImmediateQueue&>(binding.queue);
    step_number_ = binding.step_number;
  }

  void operator()() const {
    for (int64_t item = 0; item < run_.batch; ++item) {
      if (!run_.has_valid_length(item))
        return queue_->report_bad_index(step_number_, {run_.lengths[item], run_.steps});
    }
    if (desc_.weights == nullptr) layout_.pack(run_.weights, run_.directions, weights_);
    ThreadPool& pool = fixed_.pool;
    const Partition parts(run_.batch, ceil_div(pool.size(), run_.directions));
    const int64_t tasks = run_.directions * parts.count();
    // Where the batch cannot keep the threads busy, they share each step's product, if it is large.
    constexpr int64_t least_shared_weights = 1 << 17;
    constexpr int64_t least_shared_products = 1 << 18;
    const bool shares_products = tasks < pool.size() && layout_.floats() >= least_shared_weights;
    const int64_t products = run_.steps * run_.batch * run_.directions * layout_.floats();
    if (shares_products || products < least_shared_products) {
      for (int64_t direction = 0; direction < run_.directions; ++direction) {
        walk(direction, {0, run_.batch}, {shares_products ? &pool : nullptr, 0});
      }
      return;
    }
    pool.for_each(tasks, [&](int64_t task, int worker) {
      walk(task / parts.count(), parts[task % parts.count()], {nullptr, worker});
    });
  }

  WorkspaceLayout workspace;

 private:
  /// Takes some items of the batch through all steps in one direction.
  void walk(int64_t direction, Range items, const Team& team) const {
    const int64_t first = (direction * run_.batch + items.begin) * hidden_;
    const auto start = [&](const float* initial, float* running) {
      for (int64_t i = first; i < first + items.size() * hidden_; ++i) {
        running[i] = initial != nullptr ? initial[i] : 0;
      }
    };
    start(run_.initial_state, run_.state);
    start(run_.initial_memory, run_.memory);
    for (int64_t step = 0; step < run_.steps; ++step) {
      multiply(direction, items, step, false, team);
      for (int64_t item = items.begin; item < items.end; ++item) add_input(direction, item, step);
      if (desc_.op->cells[direction].resets_first) multiply(direction, items, step, true, team);
      for (int64_t item = items.begin; item < items.end; ++item) finish(direction, item, step);
    }
  }

  /// Puts the states' products with R, and R's bias, into the early or the late gates' sums.
  void multiply(int64_t direction, Range items, int64_t step, bool is_late,
                const Team& team) const {
    const int64_t lane = direction * run_.batch + items.begin;
    const Panels& panels = is_late ? layout_.late : layout_.early;
    const float* weights =
        weights_ + direction * layout_.floats() + (is_late ? layout_.early.floats() : 0);
    const float** rows = rows_.in(memory_) + lane;
    list_rows((is_late ? reset_states_.in(memory_) : run_.state) + lane * hidden_, hidden_,
              items.size(), rows);
    const Kernels& kernels = fixed_.kernels;
    const auto job_for = [&](int64_t panel) {
      const int64_t column = (is_late ? layout_.late_start : 0) + panels.columns(panel).begin;
      const float* bias =
          run_.bias != nullptr ? run_.bias + (2 * direction + 1) * width_ + column : nullptr;
      return GemmJob{.runs = rows,
                     .k_size = hidden_,
                     .rows = items.size(),
                     .columns = panels.columns(panel).size(),
                     .panel = weights + panels.offset(panel),
                     .destination = {sums_.in(memory_) + lane * width_ + column, width_, bias}};
    };
    const int64_t band_width = one_row_vectors * kernels.lanes;
    const int64_t band_panels = band_width / kernels.panel_width;
    const auto multiply_band = [&](int64_t band) {
      const int64_t first = band * band_panels;
      const int64_t end = std::min(first + band_panels, panels.count());
      const int64_t width = panels.columns(end - 1).end - panels.columns(first).begin;
      if (items.size() == 1 && width == band_width) return kernels.multiply_one_row(job_for(first));
      for (int64_t panel = first; panel < end; ++panel) kernels.multiply(job_for(panel));
    };
    const Partition shares(ceil_div(panels.count(), band_panels),
                           team.pool != nullptr ? team.pool->size() : 1);
    team.for_each_range(shares.count(), panels.floats() / shares.count(), [&](Range range, int) {
      // Every other step walks back, and so starts with the weights that are still in the cache.
      const Range bands{shares[range.begin].begin, shares[range.end - 1].end};
      for (int64_t i = 0; i < bands.size(); ++i) {
        multiply_band(step % 2 == 0 ? bands.begin + i : bands.end - 1 - i);
      }
    });
  }

  /// Adds the input's products with W, and W's bias, to some of an item's gates.
  void add_gates(int64_t direction, int64_t item, int64_t step, Range gates) const {
    const Cell& cell = desc_.op->cells[direction];
    const VectorCell vector(fixed_.kernels, cell, hidden_);
    const int64_t column = gates.begin * hidden_;
    float* sums = sums_.in(memory_) + (direction * run_.batch + item) * width_ + column;
    const float* input = static_cast<const float*>(run_.from_input) +
                         run_.row(cell, direction, item, step) * width_ + column;
    vector.apply(ScalarOp::add, sums, input, sums, gates.size());
    if (run_.bias == nullptr) return;
    vector.apply(ScalarOp::add, sums, run_.bias + 2 * direction * width_ + column, sums,
                 gates.size());
  }

  /// A GRU opens its first two gates here, and applies the reset.
  void add_input(int64_t direction, int64_t item, int64_t step) const {
    const Cell& cell = desc_.op->cells[direction];
    if (cell.gates != formulas::gru_gates) return add_gates(direction, item, step, {0, cell.gates});
    const VectorCell vector(fixed_.kernels, cell, hidden_);
    const int64_t lane = direction * run_.batch + item;
    float* sums = sums_.in(memory_) + lane * width_;
    add_gates(direction, item, step, {0, 2});
    vector.activate(0, sums, sums, 2);
    if (cell.resets_first) {
      vector.apply(ScalarOp::mul, sums + hidden_, run_.state + lane * hidden_,
                   reset_states_.in(memory_) + lane * hidden_);
    } else {
      vector.apply(ScalarOp::mul, sums + hidden_, sums + 2 * hidden_, sums + 2 * hidden_);
    }
  }

  void finish(int64_t direction, int64_t item, int64_t step) const {
    const Cell& cell = desc_.op->cells[direction];
    const VectorCell vector(fixed_.kernels, cell, hidden_);
    const int64_t lane = direction * run_.batch + item;
    float* sums = sums_.in(memory_) + lane * width_;
    float* state = run_.state + lane * hidden_;
    float* output =
        static_cast<float*>(run_.output) + run_.row(cell, direction, item, step) * hidden_;
    if (step >= run_.length(item)) {
      std::fill_n(output, hidden_, 0.0F);
      return;
    }
    if (cell.gates == formulas::lstm_gates) {
      const float* peepholes =
          run_.peepholes != nullptr ? run_.peepholes + direction * 3 * hidden_ : nullptr;
      vector.finish_lstm(sums, peepholes, run_.memory + lane * hidden_, state);
    } else if (cell.gates == formulas::gru_gates) {
      add_gates(direction, item, step, {2, 3});
      vector.finish_gru(sums, state);
    } else {
      vector.activate(0, sums, state);
    }
    std::copy_n(state, hidden_, output);
  }

  const Fixed& fixed_;
  const RecurrentDesc& desc_;
  int64_t hidden_;
  /// Of all gates.
  int64_t width_;
  StateWeights layout_;
  Region<float> sums_;
  Region<float> reset_states_;
  Region<const float*> rows_;
  Region<float> packed_;
  formulas::Sequences run_{};
  float* weights_ = nullptr;
  Workspace memory_;
  ImmediateQueue* queue_ = nullptr;
  int step_number_ = 0;
};

std::unique_ptr<Kernel> make_recurrent(const StepContext& context) {
  const RecurrentDesc& desc = context.step.get<RecurrentDesc>();
  PackedWeights packed;
  if (desc.weights != nullptr) {
    const Tensor weights = converted(desc.weights->constant.value(), DataType::float32);
    const StateWeights layout(context.kernels, desc.op->cells.front(), weights.shape()[2]);
    packed = allocate_weights(desc.op->directions() * layout.floats());
    layout.pack(weights.data<float>(), desc.op->directions(),
                static_cast<float*>(packed.memory.get()));
  }
  return std::make_unique<KernelOf<RecurrentRun>>(context, packed);
}

const Registered<TacticFamily> recurrent_tactics{kernel_for<RecurrentDesc>(make_recurrent)};

}  // namespace
}  // namespace ingot::cpu
