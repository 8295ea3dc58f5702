#include "data/npy.h"

#include <algorithm>
#include <charconv>
#include <set>

#include "core/tensors.h"
#include "data/bytes.h"

namespace ingot {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view magic = "\x93NUMPY";

struct TypeCode {
  std::string_view code;
  DataType type;
};

// NumPy saves the types of ml_dtypes as opaque bytes, and all but bfloat16 look alike.
constexpr std::string_view opaque_byte = "V1";
constexpr TypeCode type_codes[] = {
    {"f2", DataType::float16},  {"f4", DataType::float32}, {"f8", DataType::float64},
    {"i1", DataType::int8},     {"i2", DataType::int16},   {"i4", DataType::int32},
    {"i8", DataType::int64},    {"u1", DataType::uint8},   {"u2", DataType::uint16},
    {"u4", DataType::uint32},   {"u8", DataType::uint64},  {"b1", DataType::boolean},
    {"V2", DataType::bfloat16},
};

struct Header {
  DataType type = DataType::undefined;
  bool is_big_endian = false;
  bool is_fortran_order = false;
  std::vector<int64_t> shape;
};

/// Reads a Python literal such as {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }.
class HeaderParser {
 public:
  HeaderParser(std::string_view text, DataType byte_type) : rest_(text), byte_type_(byte_type) {}

  Header parse() {
    std::set<std::string_view> keys;
    expect("{");
    while (!accept("}")) {
      const std::string_view key = take_string();
      expect(":");
      if (key == "descr") {
        take_type();
      } else if (key == "shape") {
        take_shape();
      } else if (key == "fortran_order") {
        header_.is_fortran_order = accept("True");
        if (!header_.is_fortran_order) expect("False");
      } else {
        reject();
      }
      keys.insert(key);
      accept(",");
    }
    if (keys.size() != 3) reject();
    return header_;
  }

 private:
  [[noreturn]] static void reject() { throw Error("its header is damaged"); }

  bool accept(std::string_view token) {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) reject();
  }

  std::string_view take_string() {
    const std::string_view quote = accept("\"") ? "\"" : "'";
    if (quote == "'") expect(quote);
    const std::string_view content = rest_.substr(0, rest_.find(quote));
    rest_.remove_prefix(content.size());
    expect(quote);
    return content;
  }

  void take_type() {
    if (accept("[")) throw Error("it holds records, not numbers");
    const std::string_view description = take_string();
    header_.is_big_endian = description.starts_with('>');
    const std::string_view code = description.substr(description.find_first_of("<>|=") + 1);
    const bool is_opaque = code == opaque_byte || code == "f1";
    if (is_opaque && is_sub_byte_or_fp8(byte_type_)) {
      header_.type = byte_type_;
      return;
    }
    const auto* found = std::ranges::find(type_codes, code, &TypeCode::code);
    if (found == std::end(type_codes)) {
      throw Error("its element type " + in_quotes(description) + " is not supported");
    }
    header_.type = found->type;
  }

  void take_shape() {
    expect("(");
    while (!accept(")")) {
      int64_t size = 0;
      const auto parsed = std::from_chars(rest_.data(), rest_.data() + rest_.size(), size);
      if (parsed.ec != std::errc() || size < 0) reject();
      rest_.remove_prefix(parsed.ptr - rest_.data());
      header_.shape.push_back(size);
      accept("L");  // As Python 2 wrote integers.
      accept(",");
    }
  }

  std::string_view rest_;
  DataType byte_type_;
  Header header_;
};

/// Fortran order stores the first axis fastest.
Tensor from_fortran_order(const Tensor& stored) {
  Ints reversal;
  for (int64_t axis = std::ssize(stored.shape()); axis-- > 0;) reversal.push_back(axis);
  return transposed(stored.reshaped({stored.shape().rbegin(), stored.shape().rend()}), reversal);
}

}  // namespace

bool is_npy(std::string_view bytes) { return bytes.starts_with(magic); }

Tensor parse_npy(std::string_view bytes, DataType expected) {
  return view_npy(bytes, expected).clone();
}

Tensor view_npy(std::string_view bytes, DataType expected) {
  if (!is_npy(bytes)) fail("it is not an .npy file");
  const uint64_t version = number_at(bytes, magic.size(), 1);
  if (version < 1 || version > 3) fail("its format version is {}, but 1 to 3 are known", version);
  const size_t length_bytes = version == 1 ? 2 : 4;
  const uint64_t length = number_at(bytes, magic.size() + 2, length_bytes);
  bytes.remove_prefix(magic.size() + 2 + length_bytes);
  const Header header = HeaderParser(bytes.substr(0, length), expected).parse();
  bytes.remove_prefix(std::min<uint64_t>(length, bytes.size()));

  const size_t needed = Tensor(header.type, header.shape, nullptr).byte_count();
  if (bytes.size() < needed) {
    fail("it is cut short: its shape needs {} bytes, but it has {}", needed, bytes.size());
  }
  if (!header.is_big_endian && !header.is_fortran_order) {
    return borrowed_tensor(header.type, header.shape, const_cast<char*>(bytes.data()));
  }
  Tensor tensor(header.type, header.shape);
  char* data = tensor.data<char>();
  bytes.copy(data, needed);
  if (header.is_big_endian) {
    const size_t width = element_bytes(header.type);
    for (char* at = data; at < data + needed; at += width) std::reverse(at, at + width);
  }
  return header.is_fortran_order ? from_fortran_order(tensor) : tensor;
}

std::string npy_header(const Tensor& tensor) {
  std::string text = "{'descr': '<";
  const auto* known = std::ranges::find(type_codes, tensor.type(), &TypeCode::type);
  text += known != std::end(type_codes) ? known->code : opaque_byte;
  text += "', 'fortran_order': False, 'shape': (";
  for (const int64_t size : tensor.shape()) text += std::to_string(size) + ",";
  text += ")}";
  // The format wants the elements aligned, after the version, the length and a final newline.
  constexpr size_t alignment = 64;
  while ((magic.size() + 4 + text.size() + 1) % alignment != 0) text += ' ';
  text += '\n';
  const std::string version_and_length{1, 0, static_cast<char>(text.size() & 0xFF),
                                       static_cast<char>(text.size() >> 8)};
  return std::string(magic) + version_and_length + text;
}

}  // namespace ingot
