// Plugins in C++. This header is all that a plugin needs: it does not link to Ingot.
// docs/plugins.md lists the members of a plugin's class.
#pragma once

#include <array>
#include <atomic>
#include <cstdio>
#include <exception>
#include <iterator>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "ingot/plugin_abi.h"
#include "ingot/tensor.h"

// Two libraries may each have a plugin class of one name, and the loader must not merge them.
#if defined(__GNUC__) && !defined(_WIN32)
#define INGOT_PLUGIN_LOCAL __attribute__((visibility("hidden")))
#else
#define INGOT_PLUGIN_LOCAL
#endif

namespace ingot::plugin {

/// Any exception that leaves a plugin's member becomes an error that names the plugin and the node.
inline void require(bool condition, std::string_view message) {
  if (!condition) throw std::runtime_error(std::string(message));
}

/// An FP16 element, as it is stored.
struct Half {
  uint16_t bits;
};

namespace detail {

template <class T>
constexpr int32_t field_type() {
  if constexpr (std::is_same_v<T, int64_t>) {
    return INGOT_FIELD_INT;
  } else if constexpr (std::is_same_v<T, float>) {
    return INGOT_FIELD_FLOAT;
  } else if constexpr (std::is_same_v<T, std::string>) {
    return INGOT_FIELD_STRING;
  } else if constexpr (std::is_same_v<T, std::vector<int64_t>>) {
    return INGOT_FIELD_INTS;
  } else {
    static_assert(std::is_same_v<T, std::vector<float>>,
                  "a field is an int64_t, a float, a std::vector of either, or a std::string");
    return INGOT_FIELD_FLOATS;
  }
}

template <class T>
constexpr DataType element_type() {
  if (std::is_same_v<T, float>) return DataType::float32;
  if (std::is_same_v<T, Half>) return DataType::float16;
  if (std::is_same_v<T, double>) return DataType::float64;
  if (std::is_same_v<T, bool>) return DataType::boolean;
  if (!std::is_integral_v<T>) return DataType::undefined;
  constexpr bool is_signed = std::is_signed_v<T>;
  if (sizeof(T) == 1) return is_signed ? DataType::int8 : DataType::uint8;
  if (sizeof(T) == 2) return is_signed ? DataType::int16 : DataType::uint16;
  if (sizeof(T) == 4) return is_signed ? DataType::int32 : DataType::uint32;
  return is_signed ? DataType::int64 : DataType::uint64;
}

inline const IngotTensor& tensor_at(const IngotTensor* tensors, int32_t count, int32_t index,
                                    const char* role) {
  if (index >= 0 && index < count && tensors[index].type != 0) return tensors[index];
  throw std::runtime_error(std::string(role) + " " + std::to_string(index) + " is missing");
}

}  // namespace detail

using Field = IngotFieldDeclaration;

template <class T>
constexpr Field required(const char* name) {
  return {name, detail::field_type<T>(), 0};
}

template <class T>
constexpr Field optional(const char* name) {
  return {name, detail::field_type<T>(), 1};
}

/// A node's fields, by name.
class Fields {
 public:
  explicit Fields(std::span<const IngotField> fields) : fields_(fields) {}

  template <class T>
  std::optional<T> find(const std::string& name) const {
    for (const IngotField& field : fields_) {
      if (field.name != name) continue;
      require(field.type == detail::field_type<T>(),
              "it reads field \"" + name + "\" as another type than it declares");
      if constexpr (std::is_arithmetic_v<T>) {
        return *static_cast<const T*>(field.data);
      } else {
        const auto* first = static_cast<const typename T::value_type*>(field.data);
        return T(first, first + field.count);
      }
    }
    return std::nullopt;
  }

  template <class T>
  T get(const std::string& name) const {
    std::optional<T> value = find<T>(name);
    require(value.has_value(), "field \"" + name + "\" is missing");
    return *std::move(value);
  }

 private:
  std::span<const IngotField> fields_;
};

/// A number, or a formula over the model's dynamic sizes. It is valid during one `infer`.
class Size {
 public:
  Size(int64_t number) : code_(number) {  // NOLINT(google-explicit-constructor)
    require(number >= 0, "a size is negative");
  }

  /// Empty for a formula.
  std::optional<int64_t> number() const { return code_ >= 0 ? std::optional(code_) : std::nullopt; }

  friend Size operator+(Size a, Size b) { return combine(INGOT_SIZE_ADD, a, b); }
  friend Size operator-(Size a, Size b) { return combine(INGOT_SIZE_SUBTRACT, a, b); }
  friend Size operator*(Size a, Size b) { return combine(INGOT_SIZE_MULTIPLY, a, b); }
  /// Rounds down.
  friend Size operator/(Size a, Size b) { return combine(INGOT_SIZE_FLOOR_DIVIDE, a, b); }
  friend Size min(Size a, Size b) { return combine(INGOT_SIZE_MIN, a, b); }
  friend Size max(Size a, Size b) { return combine(INGOT_SIZE_MAX, a, b); }

 private:
  friend class Inference;

  static Size of_code(int64_t code) {
    Size size = 0;
    size.code_ = code;
    return size;
  }
  static Size combine(int32_t operation, Size a, Size b) {
    require(active() != nullptr, "sizes can be computed with only in infer");
    return of_code(active()->combine(active(), operation, a.code_, b.code_));
  }
  static IngotInference*& active() {
    static thread_local IngotInference* inference = nullptr;
    return inference;
  }

  int64_t code_;
};

struct TensorType {
  DataType type;
  std::vector<Size> shape;
};

/// What a shape rule is given, and where it puts its results.
class Inference {
 public:
  explicit Inference(IngotInference& host) : host_(host), outer_(Size::active()) {
    Size::active() = &host;
  }
  Inference(const Inference&) = delete;
  ~Inference() { Size::active() = outer_; }

  int32_t input_count() const { return host_.input_count; }
  bool has_input(int32_t index) const {
    return index >= 0 && index < input_count() && host_.inputs[index].type != 0;
  }
  TensorType input(int32_t index) const {
    const IngotTensor& tensor = detail::tensor_at(host_.inputs, input_count(), index, "input");
    TensorType result{static_cast<DataType>(tensor.type), {}};
    for (int32_t axis = 0; axis < tensor.rank; ++axis) {
      result.shape.push_back(Size::of_code(tensor.shape[axis]));
    }
    return result;
  }

  /// Checked now if both are numbers, and otherwise for each new input shape.
  void require_equal(Size a, Size b, const std::string& message) {
    host_.require_equal(&host_, a.code_, b.code_, message.c_str());
  }
  /// A size of an output that the kernel finds out, and writes to `Call::found_sizes`.
  Size found_size(Size most) { return Size::of_code(host_.found_size(&host_, most.code_)); }
  void add_output(const TensorType& output) {
    std::vector<int64_t> codes;
    for (const Size size : output.shape) codes.push_back(size.code_);
    host_.add_output(&host_, static_cast<int32_t>(output.type), static_cast<int32_t>(codes.size()),
                     codes.data());
  }

 private:
  IngotInference& host_;
  IngotInference* outer_;
};

/// A dense row-major array that Ingot owns. `Void` is const for an input.
template <class Void>
class Array {
 public:
  explicit Array(const IngotTensor& tensor) : tensor_(tensor) {}

  DataType type() const { return static_cast<DataType>(tensor_.type); }
  std::span<const int64_t> shape() const {
    return {tensor_.shape, static_cast<size_t>(tensor_.rank)};
  }
  int64_t element_count() const {
    int64_t count = 1;
    for (const int64_t size : shape()) count *= size;
    return count;
  }
  Void* address() const { return tensor_.data; }
  /// Throws unless the elements are of type `T`.
  template <class T>
  auto* data() const {
    require(type() == detail::element_type<T>(), "it reads a tensor as the wrong element type");
    return static_cast<std::conditional_t<std::is_const_v<Void>, const T, T>*>(address());
  }

 private:
  const IngotTensor& tensor_;
};

struct Grid {
  std::array<int64_t, 3> blocks;
  std::array<int64_t, 3> threads;
  uint32_t shared_bytes = 0;

  /// At least one thread for each of `count` items, along x.
  static Grid covering(int64_t count) { return {{(count + 255) / 256, 1, 1}, {256, 1, 1}}; }
};

/// One run of a kernel. On a GPU, the arrays and the workspace are in its memory.
class Call {
 public:
  explicit Call(const IngotCall& host) : host_(host) {}

  bool has_input(int32_t index) const {
    return index >= 0 && index < host_.input_count && host_.inputs[index].type != 0;
  }
  Array<const void> input(int32_t index) const {
    return Array<const void>(detail::tensor_at(host_.inputs, host_.input_count, index, "input"));
  }
  Array<void> output(int32_t index) const {
    return Array<void>(detail::tensor_at(host_.outputs, host_.output_count, index, "output"));
  }
  /// One for each `Inference::found_size`, in order.
  int64_t* found_sizes() const { return output(host_.output_count - 1).data<int64_t>(); }
  void* workspace() const { return host_.workspace; }
  bool is_on_gpu() const { return host_.gpu >= 0; }
  /// A cudaStream_t.
  void* stream() const { return host_.stream; }

  /// Calls `body(task)` for each task below `count`, on the engine's CPU threads.
  template <class Body>
  void parallel_for(int64_t count, const Body& body) const {
    struct Loop {
      const Body& body;
      std::atomic<bool> has_failed;
      std::exception_ptr failure;
    } loop{body, false, nullptr};
    const auto run_task = [](void* data, int64_t task) {
      Loop& shared = *static_cast<Loop*>(data);
      try {
        shared.body(task);
      } catch (...) {
        if (!shared.has_failed.exchange(true)) shared.failure = std::current_exception();
      }
    };
    host_.parallel_for(&host_, count, run_task, &loop);
    if (loop.failure) std::rethrow_exception(loop.failure);
  }

  /// Queues one of the plugin's `cuda_kernels`. The arguments must be of its parameters' types.
  template <class... Arguments>
  void launch(const char* kernel, const Grid& grid, Arguments... arguments) const {
    void* addresses[] = {static_cast<void*>(&arguments)..., nullptr};
    IngotLaunch request{kernel, {}, {}, grid.shared_bytes, addresses};
    for (size_t axis = 0; axis < 3; ++axis) {
      request.grid[axis] = static_cast<uint32_t>(grid.blocks[axis]);
      request.block[axis] = static_cast<uint32_t>(grid.threads[axis]);
      require(request.grid[axis] == grid.blocks[axis] && request.block[axis] == grid.threads[axis],
              "a kernel's grid is out of range");
    }
    host_.launch(&host_, &request);
  }

 private:
  const IngotCall& host_;
};

namespace detail {

template <class Action>
int32_t guarded(IngotPluginError* error, const Action& action) noexcept {
  try {
    action();
    return 0;
  } catch (const std::exception& failure) {
    std::snprintf(error->message, sizeof error->message, "%s", failure.what());
  } catch (...) {
    std::snprintf(error->message, sizeof error->message, "it threw something unknown");
  }
  return 1;
}

template <class P>
void add_identity(IngotPlugin& plugin) {
  plugin.abi_version = INGOT_PLUGIN_ABI_VERSION;
  plugin.name = P::name;
  if constexpr (requires { P::version; }) plugin.version = P::version;
  if constexpr (requires { P::name_space; }) plugin.name_space = P::name_space;
  if constexpr (requires { P::flags; }) plugin.flags = P::flags;
  if constexpr (requires { P::fields; }) {
    plugin.fields = std::data(P::fields);
    plugin.field_count = static_cast<int32_t>(std::size(P::fields));
  }
}

template <class P>
void add_life_cycle(IngotPlugin& plugin) {
  plugin.create = [](const IngotPlugin*, [[maybe_unused]] int32_t count,
                     [[maybe_unused]] const IngotField* fields, void** instance,
                     IngotPluginError* error) {
    return guarded(error, [&] {
      if constexpr (requires { P::fields; }) {
        *instance = new P(Fields({fields, static_cast<size_t>(count)}));
      } else {
        *instance = new P();
      }
    });
  };
  plugin.destroy = [](void* instance) { delete static_cast<P*>(instance); };
  plugin.infer = [](const void* instance, IngotInference* host, IngotPluginError* error) {
    Inference inference(*host);
    return guarded(error, [&] { static_cast<const P*>(instance)->infer(inference); });
  };
}

// The members are found by name alone, so that one with a wrong signature does not compile.
template <class P>
INGOT_PLUGIN_LOCAL void add_kernels(IngotPlugin& plugin) {
  if constexpr (requires { &P::workspace_bytes; }) {
    plugin.workspace_bytes = [](const void* instance, const IngotCall* call, uint64_t* bytes,
                                IngotPluginError* error) {
      const P& self = *static_cast<const P*>(instance);
      return guarded(error, [&] { *bytes = self.workspace_bytes(Call(*call)); });
    };
  }
  if constexpr (requires { &P::run_cpu; }) {
    plugin.run_cpu = [](const void* instance, const IngotCall* call, IngotPluginError* error) {
      return guarded(error, [&] { static_cast<const P*>(instance)->run_cpu(Call(*call)); });
    };
  }
  if constexpr (requires { &P::run_cuda; }) {
    plugin.run_cuda = [](const void* instance, const IngotCall* call, IngotPluginError* error) {
      return guarded(error, [&] { static_cast<const P*>(instance)->run_cuda(Call(*call)); });
    };
  }
  if constexpr (requires { P::cuda_source; }) {
    plugin.cuda_source = P::cuda_source;
    static const auto names = [] {
      std::array<const char*, std::size(P::cuda_kernels) + 1> list{};
      for (size_t i = 0; i + 1 < list.size(); ++i) list[i] = P::cuda_kernels[i];
      return list;
    }();
    plugin.cuda_kernels = names.data();
  }
}

}  // namespace detail

/// The class `P` as a plugin. It can be put in an option's `plugins` without making a library.
template <class P>
INGOT_PLUGIN_LOCAL const IngotPlugin* definition() {
  static const IngotPlugin plugin = [] {
    IngotPlugin result{};
    detail::add_identity<P>(result);
    detail::add_life_cycle<P>(result);
    detail::add_kernels<P>(result);
    return result;
  }();
  return &plugin;
}

}  // namespace ingot::plugin

/// Makes a shared library offer the plugin classes that are listed. Use it once, outside
/// namespaces.
#define INGOT_EXPORT_PLUGINS(...)                                                           \
  template <class... Classes>                                                               \
  static const IngotPlugin* const* ingot_plugin_list() {                                    \
    static const IngotPlugin* const list[] = {ingot::plugin::definition<Classes>()..., {}}; \
    return list;                                                                            \
  }                                                                                         \
  extern "C" INGOT_PLUGIN_EXPORT const IngotPlugin* const* ingot_plugins() {                \
    return ingot_plugin_list<__VA_ARGS__>();                                                \
  }
