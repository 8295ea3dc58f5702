#include "io/elements.h"

#include "io/terminal.h"

namespace ingot::cli {

bool is_real(DataType type) { return to_string(type).find("float") != std::string::npos; }

std::string text_at(const Tensor& tensor, int64_t index) {
  if (is_real(tensor.type())) return with_digits(tensor.get(index), 5);
  if (tensor.type() == DataType::int64) return std::to_string(tensor.data<int64_t>()[index]);
  if (tensor.type() == DataType::uint64) return std::to_string(tensor.data<uint64_t>()[index]);
  return std::to_string(static_cast<int64_t>(tensor.get(index)));
}

Tensor random_tensor(DataType type, const std::vector<int64_t>& shape, std::mt19937& random) {
  Tensor tensor(type, shape);
  const bool takes_fractions = is_real(type);
  for (int64_t i = 0; i < tensor.element_count(); ++i) {
    const double real = static_cast<double>(random() % 2049) / 1024 - 1;
    const double whole = real > 0 ? 1 : 0;
    tensor.set(i, takes_fractions ? real : whole);
  }
  return tensor;
}

}  // namespace ingot::cli
