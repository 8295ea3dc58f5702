#include <algorithm>
#include <cmath>
#include <fstream>
#include <iterator>

#include "core/file_watch.h"
#include "core/tensors.h"
#include "core/text.h"
#include "data/decoders.h"
#include "data/input_types.h"
#include "data/npy.h"
#include "data/picture_input.h"
#include "data/zip.h"
#include "onnx/external_data.h"
#include "onnx/proto.h"

namespace ingot {
namespace {

namespace fs = std::filesystem;

template <class Read>
auto reading(const std::string& subject, const Read& read) {
  try {
    return read();
  } catch (const Error& error) {
    fail("cannot read {}: {}", in_quotes(subject), error.what());
  }
}

SharedBytes read_whole(const fs::path& path) {
  std::error_code ignored;
  if (!fs::is_fifo(path, ignored)) return File::open(path).map();
  std::ifstream pipe(path, std::ios::binary);
  const auto content = std::make_shared<std::string>(std::istreambuf_iterator<char>(pipe),
                                                     std::istreambuf_iterator<char>());
  return {content, *content};
}

Tensor from_raw_bytes(std::string_view bytes, const TensorInfo& input) {
  Ints shape = input.shape;
  if (std::ranges::count(shape, -1) > 1) {
    fail("raw bytes have no shape, and input {} leaves several sizes open", in_quotes(input.name));
  }
  const auto open = std::ranges::find(shape, -1);
  if (open != shape.end()) {
    *open = 1;
    const size_t unit = Tensor(input.type, shape, nullptr).byte_count();
    *open = static_cast<int64_t>(bytes.size() / std::max<size_t>(unit, 1));
  }
  if (Tensor(input.type, shape, nullptr).byte_count() != bytes.size()) {
    fail("its {} bytes do not make a {} array of the shape {}", bytes.size(), input.type,
         input.shape);
  }
  Tensor tensor(input.type, shape);
  std::ranges::copy(bytes, tensor.data<char>());
  return tensor;
}

Tensor from_entry(const ZipEntry& entry, const TensorInfo& input) {
  return reading(entry.name,
                 [&] { return with_type_of(input, parse_npy(entry.content().bytes, input.type)); });
}

Tensor from_archive(const SharedBytes& archive, const TensorInfo& input) {
  const std::vector<ZipEntry> entries = zip_entries(archive);
  for (const ZipEntry& entry : entries) {
    if (entries.size() == 1 || entry.array_name() == input.name) return from_entry(entry, input);
  }
  fail("it has no array called {}, only [{}]", in_quotes(input.name),
       quoted_names(entries, &ZipEntry::array_name));
}

std::map<std::string, Tensor> all_from_archive(const SharedBytes& file,
                                               const std::vector<TensorInfo>& inputs) {
  if (!is_zip(file.bytes)) fail("it is not an .npz archive, so it names no inputs");
  const std::vector<ZipEntry> entries = zip_entries(file);
  std::map<std::string, Tensor> tensors;
  for (const ZipEntry& entry : entries) {
    const bool is_only_choice = entries.size() == 1 && inputs.size() == 1;
    const auto input = is_only_choice
                           ? inputs.begin()
                           : std::ranges::find(inputs, entry.array_name(), &TensorInfo::name);
    if (input == inputs.end()) {
      fail("it has an array called {}, but the model's inputs are {}",
           in_quotes(entry.array_name()), quoted_names(inputs, &TensorInfo::name));
    }
    tensors.emplace(input->name, from_entry(entry, *input));
  }
  return tensors;
}

Tensor from_file(const fs::path& path, const SharedBytes& file, const TensorInfo& input,
                 const ImageOptions& image) {
  const std::string extension = lower_case_extension(path);
  // These two have no signature. For the others it decides, as pictures are often misnamed.
  if (extension == ".bin" || extension == ".raw") return from_raw_bytes(file.bytes, input);
  if (extension == ".pb") {
    const onnx::TensorDecoder decoder(file, onnx::files_below(fs::absolute(path).parent_path()));
    return with_type_of(input, decoder.tensor(file.bytes).second.clone());
  }
  if (is_zip(file.bytes)) return from_archive(file, input);
  if (is_npy(file.bytes)) return with_type_of(input, parse_npy(file.bytes, input.type));
  if (is_jpeg(file.bytes) || is_png(file.bytes)) {
    return picture_as_input(Picture(file.bytes), input, image);
  }
  fail("it is not an .npy file, an .npz archive, a JPEG or a PNG, nor named .pb, .bin or .raw");
}

}  // namespace

Tensor read_input(const fs::path& path, const TensorInfo& input, const ImageOptions& image) {
  return watching_files([&] {
    const SharedBytes file = read_whole(path);
    return reading(path.string(), [&] { return from_file(path, file, input, image); });
  });
}

std::map<std::string, Tensor> read_inputs(const fs::path& archive,
                                          const std::vector<TensorInfo>& inputs) {
  return watching_files([&] {
    const SharedBytes file = read_whole(archive);
    return reading(archive.string(), [&] { return all_from_archive(file, inputs); });
  });
}

}  // namespace ingot
