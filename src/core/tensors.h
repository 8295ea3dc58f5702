// Making, converting and walking host tensors of any element type.
#pragma once

#include <optional>
#include <string_view>

#include "core/numbers.h"
#include "core/sub_byte_types.h"
#include "ingot/tensor.h"

namespace ingot {

std::optional<DataType> data_type_from_onnx(int64_t code);
int element_bits(DataType type);
bool is_floating(DataType type);
bool is_unsigned(DataType type);
/// The types that kernels compute with as FP32.
constexpr bool fits_in_float(DataType type) {
  return type == DataType::float32 || type == DataType::float16 || type == DataType::bfloat16;
}

/// Host memory aligned for any vector instruction. Throws `Error` when there is none left.
std::shared_ptr<void> allocate_aligned(size_t bytes);

/// Element access that converts as ONNX's Cast does.
double real_at(const Tensor& tensor, int64_t index);
int64_t integer_at(const Tensor& tensor, int64_t index);
void set_real(Tensor& tensor, int64_t index, double value);
void set_integer(Tensor& tensor, int64_t index, int64_t value);

/// Converts each element of `from` to the type of `to`.
void convert_elements(const Tensor& from, Tensor& to, MinifloatRounding rounding = {});
/// `tensor` itself if it has the type already.
Tensor converted(const Tensor& tensor, DataType type);

Tensor scalar_tensor(DataType type, double value);
Tensor filled_tensor(DataType type, Ints shape, double value);
/// A one-dimensional int64 tensor.
Tensor integer_tensor(const Ints& values);
Ints integers_of(const Tensor& tensor);
/// Errors call it `name`.
Tensor host_copy(const std::string& name, const TensorView& view);
/// A tensor over memory that the caller keeps alive.
Tensor borrowed_tensor(DataType type, Ints shape, void* data);

inline bool is_present(const Tensor& tensor) { return tensor.type() != DataType::undefined; }
inline std::string_view bytes_of(const Tensor& tensor) {
  return {tensor.data<char>(), tensor.byte_count()};
}
bool have_same_bits(const Tensor& a, const Tensor& b);

/// Strides that read `shape` as if it were broadcast to `rank` axes.
Ints broadcast_strides(const Ints& shape, size_t rank);

/// Fills `to` with the elements of `from` that start at `offset` and lie `strides` apart.
void copy_strided(const Tensor& from, int64_t offset, const Ints& strides, Tensor& to);
Tensor transposed(const Tensor& tensor, const Ints& permutation);

/// Visits each position of a shape in row-major order.
class Position {
 public:
  explicit Position(Ints shape)
      : shape_(std::move(shape)), index_(shape_.size()), count_(product(shape_)) {}

  bool is_valid() const { return flat_ < count_; }
  void advance() {
    ++flat_;
    for (size_t axis = shape_.size(); axis-- > 0;) {
      if (++index_[axis] < shape_[axis]) return;
      index_[axis] = 0;
    }
  }

  int64_t flat() const { return flat_; }
  int64_t operator[](size_t axis) const { return index_[axis]; }
  int64_t offset(const Ints& strides) const {
    int64_t sum = 0;
    for (size_t axis = 0; axis < index_.size(); ++axis) sum += index_[axis] * strides[axis];
    return sum;
  }

 private:
  Ints shape_;
  Ints index_;
  int64_t count_;
  int64_t flat_ = 0;
};

}  // namespace ingot
