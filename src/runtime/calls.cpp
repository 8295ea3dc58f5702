#include "runtime/calls.h"

#include <algorithm>

#include "core/limits.h"
#include "ops/control/control.h"
#include "ops/node_builder.h"
#include "plan/steps/host.h"

namespace ingot {
namespace {

using Bodies = std::span<const std::unique_ptr<Executable>>;

size_t bytes_of(const Placed& tensor, DataType type) {
  return checked_multiply(product(tensor.shape), int64_t(element_bytes(type)));
}

void locate(const Operand& operand, const BoundSegment& bound, Placed& tensor) {
  tensor.address = bound.address_of(operand);
  tensor.shape.clear();
  for (const Dim& size : operand.shape) tensor.shape.push_back(size.evaluate(bound.symbols));
}

/// Device memory that only ever grows.
class Store {
 public:
  void* address() const { return memory_.get(); }

  /// Puts `bytes` from the device at `offset`, and keeps what lies before that.
  void write(size_t offset, const void* from, size_t bytes, RunResources resources) {
    if (!memory_ || offset + bytes > capacity_) {
      const size_t capacity = std::max(offset + bytes, 2 * capacity_);
      const Memory larger = resources.root.backend->allocate(capacity);
      resources.queue.copy_on_device(larger.get(), memory_.get(), offset);
      resources.pause();
      memory_ = larger;
      capacity_ = capacity;
    }
    resources.queue.copy_on_device(offset_by(memory_.get(), int64_t(offset)), from, bytes);
  }

  /// Moves a tensor here if it is a view that does not start where a buffer could.
  void align(Placed& tensor, DataType type, RunResources resources) {
    if (reinterpret_cast<uintptr_t>(tensor.address) % buffer_alignment == 0) return;
    write(0, tensor.address, bytes_of(tensor, type), resources);
    tensor.address = address();
  }

 private:
  Memory memory_;
  size_t capacity_ = 0;
};

/// An int64 or boolean scalar. The device is waited for only if the host cannot know it.
int64_t read_scalar(const Value& value, const Operand& place, const BoundSegment& bound,
                    RunResources resources) {
  if (value.constant) return integer_at(*value.constant, 0);
  if (value.sizes) return value.sizes->front().evaluate(bound.symbols);
  resources.pause();
  if (value.type == DataType::boolean) {
    uint8_t flag = 0;
    resources.queue.download(&flag, bound.address_of(place), sizeof flag);
    return flag;
  }
  int64_t number = 0;
  resources.queue.download(&number, bound.address_of(place), sizeof number);
  return number;
}

class BodyRun {
 public:
  BodyRun(const Executable& called, RunResources resources)
      : body(called), run_(called, resources) {
    for (const Memory& constant : body.constants) addresses_.push_back(constant.get());
  }

  const BoundSegment& run(const std::vector<Placed>& arguments) {
    symbols_.assign(body.graph.input_symbol_count(), -1);
    for (size_t i = 0; i < arguments.size(); ++i) {
      bind_symbols(*body.graph.inputs()[i], arguments[i].shape, symbols_);
      addresses_[i] = arguments[i].address;
    }
    return run_.run(symbols_, addresses_);
  }

  const Executable& body;

 private:
  GraphRun run_;
  std::vector<void*> addresses_;
  SymbolValues symbols_;
};

/// What If and Loop share: the step's inputs, from which their bodies' last inputs come.
class ControlCall : public Call {
 protected:
  ControlCall(const Step& called, size_t own_arguments, RunResources where)
      : step(called),
        node(*step.get<CallDesc>().node),
        resources(where),
        aligned_(step.inputs.size() - node.as<Control>()->first_argument()) {
    arguments.resize(own_arguments + aligned_.size());
    results.resize(node.outputs.size());
  }

  int64_t read_input(size_t index, const BoundSegment& bound) const {
    return read_scalar(*node.inputs[index], step.inputs[index], bound, resources);
  }

  void gather_arguments(const BoundSegment& bound) {
    for (size_t back = 1; back <= aligned_.size(); ++back) {
      const Operand& operand = step.inputs[step.inputs.size() - back];
      Placed& argument = arguments[arguments.size() - back];
      locate(operand, bound, argument);
      aligned_[back - 1].align(argument, operand.type, resources);
    }
  }

  const Step& step;
  const Node& node;
  RunResources resources;
  std::vector<Placed> arguments;

 private:
  std::vector<Store> aligned_;
};

/// The results are read where the branch left them.
class IfCall final : public ControlCall {
 public:
  IfCall(const Step& called, Bodies& bodies, RunResources where)
      : ControlCall(called, 0, where), aligned_results_(results.size()) {
    for (size_t i = 0; i < branches_.size(); ++i) {
      if (!node.as<If>()->bodies[i].graph) continue;
      branches_[i] = std::make_unique<BodyRun>(*bodies.front(), resources);
      bodies = bodies.subspan(1);
    }
  }

  void run(const BoundSegment& bound) override {
    BodyRun& branch = *branches_[node.as<If>()->branch_for(read_input(0, bound) != 0)];
    gather_arguments(bound);
    const BoundSegment& finished = branch.run(arguments);
    for (size_t i = 0; i < results.size(); ++i) {
      const Operand& output = branch.body.schedule.outputs[i];
      locate(output, finished, results[i]);
      aligned_results_[i].align(results[i], output.type, resources);
    }
  }

 private:
  std::array<std::unique_ptr<BodyRun>, 2> branches_;
  std::vector<Store> aligned_results_;
};

/// Gives each trip its number by a copy on the device, which unlike an upload does not wait.
class TripCounter {
 public:
  void* address_for(int64_t trip, RunResources resources) {
    constexpr int64_t table_length = 1024;
    if (!table_) table_ = resources.root.backend->allocate(table_length * sizeof trip);
    if (const int64_t first = trip - trip % table_length; first != first_) {
      Ints numbers = first_integers(table_length);
      for (int64_t& number : numbers) number += first;
      resources.queue.upload(table_.get(), numbers.data(), table_length * sizeof trip);
      first_ = first;
    }
    current_.write(0, static_cast<int64_t*>(table_.get()) + (trip - first_), sizeof trip,
                   resources);
    return current_.address();
  }

 private:
  Memory table_;
  int64_t first_ = -1;
  Store current_;
};

class LoopCall final : public ControlCall {
 public:
  LoopCall(const Step& called, Bodies& bodies, RunResources where)
      : ControlCall(called, 1, where),
        loop_(*node.as<Loop>()),
        body_(*bodies.front(), resources),
        carried_(loop_.carried_count),
        stacks_(results.size() - loop_.carried_count) {
    bodies = bodies.subspan(1);
    arguments[0].shape = evaluate(body_.body.graph.inputs()[0]->shape);
  }

  void run(const BoundSegment& bound) override {
    const int64_t most_trips = read_input(0, bound);
    bool goes_on = read_input(1, bound) != 0;
    gather_arguments(bound);
    const Executable& body = body_.body;
    int64_t trip = 0;
    for (; goes_on && trip < most_trips; ++trip) {
      check_limit(&Limits::loop_trips, trip + 1, "its trips");
      if (body.uses[0].first >= 0) arguments[0].address = counter_.address_for(trip, resources);
      const BoundSegment& finished = body_.run(arguments);
      for (size_t i = 0; i < stacks_.size(); ++i) stack(i, trip, finished);
      for (size_t i = 0; i < carried_.size(); ++i) carry(i, finished);
      goes_on =
          loop_.never_breaks || read_scalar(*body.graph.outputs()[0].value,
                                            body.schedule.outputs[0], finished, resources) != 0;
    }
    std::copy_n(arguments.begin() + 1, carried_.size(), results.begin());
    for (size_t i = 0; i < stacks_.size(); ++i) {
      Placed& result = results[carried_.size() + i];
      result.address = stacks_[i].store.address();
      if (trip > 0) {
        result.shape.insert(result.shape.begin(), stacks_[i].rows);
      } else {
        result.shape = shape_without_trips(*node.outputs[carried_.size() + i], bound.symbols);
      }
    }
  }

 private:
  struct Stack {
    Store store;
    int64_t rows = 0;
  };

  void stack(size_t index, int64_t trip, const BoundSegment& finished) {
    const Operand& output = body_.body.schedule.outputs[1 + carried_.size() + index];
    locate(output, finished, slice_);
    int64_t new_rows = 1;
    if (index + loop_.joined_count >= stacks_.size()) {
      new_rows = slice_.shape.front();
      slice_.shape.erase(slice_.shape.begin());
    }
    auto& [store, rows] = stacks_[index];
    Ints& row_shape = results[carried_.size() + index].shape;
    if (trip == 0) {
      row_shape = slice_.shape;
      rows = 0;
    }
    check_slice(slice_.shape, row_shape);
    const auto row_bytes = static_cast<int64_t>(bytes_of(slice_, output.type));
    store.write(checked_multiply(rows, row_bytes), slice_.address, new_rows * row_bytes, resources);
    rows += new_rows;
  }

  /// Two stores take turns, because a result may be a view of any of the trip's arguments.
  void carry(size_t index, const BoundSegment& finished) {
    const Operand& output = body_.body.schedule.outputs[1 + index];
    Placed& argument = arguments[1 + index];
    const void* before = argument.address;
    locate(output, finished, argument);
    if (argument.address == before) return;
    Store& store = carried_[index][carried_[index][0].address() == before ? 1 : 0];
    store.write(0, argument.address, bytes_of(argument, output.type), resources);
    argument.address = store.address();
  }

  const Loop& loop_;
  BodyRun body_;
  TripCounter counter_;
  std::vector<std::array<Store, 2>> carried_;
  std::vector<Stack> stacks_;
  Placed slice_;
};

}  // namespace

std::unique_ptr<Call> make_call(const Step& step, Bodies& bodies, RunResources resources) {
  if (step.get<CallDesc>().node->as<If>()) {
    return std::make_unique<IfCall>(step, bodies, resources);
  }
  return std::make_unique<LoopCall>(step, bodies, resources);
}

}  // namespace ingot
