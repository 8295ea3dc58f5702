#include "runtime/engine_file.h"

#include <algorithm>
#include <array>

#include "core/hash.h"
#include "onnx/writer.h"

namespace ingot {
namespace {

/// In the order of `Precision`.
constexpr std::array precision_names{"fp32", "tf32", "fp16", "bf16", "int8", "fp8", "mixed"};

// The first byte is not text, and a copy in text mode changes the line ending.
constexpr std::string_view signature = "\x89INGOT\r\n";
constexpr uint64_t format_version = 1;

// The header is the signature and these little-endian 64-bit words, padded with zeros.
enum HeaderWord : uint8_t { checksum_word = 1, version_word, size_word, index_offset_word };
constexpr uint64_t word_bytes = 8;
constexpr uint64_t header_bytes = 64;
constexpr uint64_t checked_from = version_word * word_bytes;
constexpr int64_t weight_alignment = 64;
constexpr uint64_t chunk_bytes = 1 << 18;

uint64_t read_word(std::string_view header, HeaderWord word) {
  uint64_t value = 0;
  for (uint64_t i = word_bytes; i-- > 0;) {
    value = value << 8 | static_cast<unsigned char>(header[word * word_bytes + i]);
  }
  return value;
}

void write_word(File& file, HeaderWord word, uint64_t value) {
  std::string bytes;
  for (uint64_t i = 0; i < word_bytes; ++i) bytes.push_back(static_cast<char>(value >> (8 * i)));
  file.write(word * word_bytes, bytes);
}

/// Hashes the checked part of the first `size` bytes, and shows all of them to `also`.
uint64_t checksum_of(const File& file, uint64_t size,
                     const std::function<void(std::string_view)>& also = {}) {
  Hasher hasher;
  for (uint64_t offset = 0; offset < size; offset += chunk_bytes) {
    const std::string chunk = file.read(offset, std::min(chunk_bytes, size - offset));
    hasher.add(
        std::string_view(chunk).substr(offset == 0 ? std::min(checked_from, chunk.size()) : 0));
    if (also) also(chunk);
  }
  return hasher.finish();
}

void check_signature(std::string_view header) {
  if (header.empty()) fail("it is empty");
  if (signature.starts_with(header.substr(0, signature.size()))) return;
  if (header.substr(1).starts_with("INGOT") || header.starts_with("\xEF\xBF\xBDINGOT")) {
    fail("its first bytes are altered, as by a copy in text mode");
  }
  if (header.starts_with("ptrt") || header.starts_with("ftrt")) {
    fail("it is a TensorRT engine. Build an Ingot engine from the ONNX model");
  }
  if (header.starts_with("version https://git-lfs")) {
    fail("it is a Git LFS pointer. Run `git lfs pull` to fetch the real file");
  }
  if (header.front() == '\x08') fail("it looks like an ONNX model, which must be built first");
  fail("it does not start as an Ingot engine does");
}

}  // namespace

std::string to_string(Precision precision) {
  return precision_names.at(static_cast<size_t>(precision));
}

Precision parse_precision(const std::string& name) {
  const auto* found = std::ranges::find(precision_names, name);
  if (found == precision_names.end()) {
    fail("precision {} is not supported; it may be one of {}", in_quotes(name),
         join({precision_names.begin(), precision_names.end()}, ", "));
  }
  return static_cast<Precision>(found - precision_names.begin());
}

bool is_quantized(Precision precision) { return precision >= Precision::int8; }

DataType layer_type(Precision precision, bool is_on_gpu) {
  if (is_quantized(precision)) return is_on_gpu ? DataType::float16 : DataType::float32;
  if (precision == Precision::bf16) return DataType::bfloat16;
  return precision == Precision::fp16 ? DataType::float16 : DataType::float32;
}

EngineFile EngineFile::start(File file, const Graph& graph, EngineIndex& index,
                             const std::function<void()>& on_written) {
  EngineFile result(std::move(file));
  result.file_.write(0, std::string(signature).append(header_bytes - signature.size(), '\0'));
  uint64_t end = 0;
  index.graph = write_onnx(graph, [&](std::string_view bytes) {
    const uint64_t offset =
        bytes.empty() ? 0 : round_up(static_cast<int64_t>(end), weight_alignment);
    result.file_.write(header_bytes + offset, bytes);
    end = std::max(end, offset + bytes.size());
    on_written();
    return offset;
  });
  result.weights_end_ = header_bytes + end;
  return result;
}

EngineFile EngineFile::restart_in(File file) const {
  EngineFile result(std::move(file));
  result.weights_end_ = weights_end_;
  for (uint64_t offset = 0; offset < weights_end_; offset += chunk_bytes) {
    result.file_.write(offset, file_.read(offset, std::min(chunk_bytes, weights_end_ - offset)));
  }
  return result;
}

void EngineFile::finish(const EngineIndex& index) {
  file_.write(weights_end_, encode_index(index));
  size_ = file_.size();
  write_word(file_, version_word, format_version);
  write_word(file_, size_word, size_);
  write_word(file_, index_offset_word, weights_end_);
  checksum_ = checksum_of(file_, size_);
  write_word(file_, checksum_word, checksum_);
}

EngineFile EngineFile::open(File file, EngineIndex& index) {
  EngineFile result(std::move(file));
  const std::string header = result.file_.read(0, header_bytes);
  check_signature(header);
  if (header.size() < header_bytes) fail("it is cut short: it has only {} bytes", header.size());
  if (const uint64_t version = read_word(header, version_word); version != format_version) {
    fail(
        "it has format version {}, but this Ingot reads version {}. It is damaged, or needs a "
        "newer Ingot",
        version, format_version);
  }
  result.size_ = result.file_.size();
  if (const uint64_t size = read_word(header, size_word); size != result.size_) {
    fail("it is {}: it has {} bytes, where its header says {}",
         result.size_ < size ? "cut short" : "damaged", result.size_, size);
  }
  result.checksum_ = read_word(header, checksum_word);
  if (checksum_of(result.file_, result.size_) != result.checksum_) {
    fail("it is damaged: its checksum does not match");
  }
  result.weights_end_ = read_word(header, index_offset_word);
  if (result.weights_end_ < header_bytes || result.weights_end_ > result.size_) {
    fail("it is damaged: its index lies outside it");
  }
  index = decode_index(result.file_.read(result.weights_end_, result.size_ - result.weights_end_));
  return result;
}

bool EngineFile::has_signature(const File& file) {
  return file.read(0, 6) == signature.substr(0, 6);
}

SharedBytes EngineFile::map_weights() const {
  const SharedBytes whole = file_.map();
  if (whole.bytes.size() < weights_end_) fail("the file was cut short while it was being read");
  return whole.part(header_bytes, weights_end_ - header_bytes);
}

EngineIndex EngineFile::read_index() const {
  read_checked([](std::string_view /*chunk*/) {});
  return decode_index(file_.read(weights_end_, size_ - weights_end_));
}

void EngineFile::copy_to(const std::filesystem::path& path) const {
  AtomicFile copy(path);
  read_checked([&](std::string_view chunk) { copy.append(chunk); });
  copy.commit();
}

void EngineFile::read_checked(const std::function<void(std::string_view)>& take) const {
  bool has_header = false;
  const uint64_t checksum = checksum_of(file_, size_, [&](std::string_view chunk) {
    // The checksum covers neither the signature nor itself.
    has_header = has_header || (chunk.size() >= header_bytes && chunk.starts_with(signature) &&
                                read_word(chunk, checksum_word) == checksum_);
    take(chunk);
  });
  if (checksum != checksum_ || !has_header) {
    fail("cannot save the engine: the file that it was loaded from has been changed since");
  }
}

}  // namespace ingot
