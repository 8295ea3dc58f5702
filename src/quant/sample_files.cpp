// Reads samples from the places that `CalibrationOptions` can name.
#include <algorithm>

#include "core/file_watch.h"
#include "core/text.h"
#include "data/decoders.h"
#include "data/npy.h"
#include "data/zip.h"
#include "quant/samples.h"

namespace ingot::quant {
namespace {

namespace fs = std::filesystem;

/// As in `read_input`, a picture or an array is known by its first bytes, whatever it is called.
/// One that only has the name of a sample is taken too, so that it gets an error.
bool is_sample(const fs::directory_entry& entry) {
  static constexpr std::string_view known[] = {".jpeg", ".jpg", ".npy", ".npz", ".pb", ".png"};
  if (entry.is_directory()) return false;
  if (std::ranges::count(known, lower_case_extension(entry.path())) > 0) return true;
  if (!entry.is_regular_file()) return false;
  const std::string start = File::open(entry.path()).read(0, 16);
  return is_jpeg(start) || is_png(start) || is_npy(start);
}

/// Sorted, so that the engine does not depend on the file system's order.
std::vector<fs::path> files_in(const fs::path& folder) {
  std::vector<fs::path> files;
  std::vector<std::string> skipped;
  try {
    for (auto entry = fs::recursive_directory_iterator(folder); entry != fs::end(entry); ++entry) {
      const std::string name = entry->path().filename().string();
      if (name.starts_with('.') || name == "__MACOSX") {
        entry.disable_recursion_pending();
      } else if (is_sample(*entry)) {
        files.push_back(entry->path());
      } else if (!entry->is_directory()) {
        skipped.push_back(name);
      }
    }
  } catch (const fs::filesystem_error& error) {
    fail("cannot list {}: {}", in_quotes(folder.string()), error.code().message());
  }
  if (!skipped.empty()) {
    log(LogLevel::warning,
        "calibration skips {} files that are neither arrays nor JPEG or PNG, as {}", skipped.size(),
        in_quotes(std::ranges::min(skipped)));
  }
  std::ranges::sort(files);
  return files;
}

/// Arrays are read in place, a row at a time, so a file may be larger than the memory.
void add_file(const fs::path& path, const ImageOptions& image, SampleStore& store) {
  const std::string subject = "file " + in_quotes(path.string());
  const SharedBytes file = File::open(path).map();
  const std::vector<TensorInfo>& inputs = store.inputs();
  std::vector<SharedBytes> contents;
  Sample sample;
  try {
    if (is_zip(file.bytes)) {
      const std::vector<ZipEntry> entries = zip_entries(file);
      for (const ZipEntry& entry : entries) {
        const bool needs_name = entries.size() > 1 || inputs.size() > 1;
        const std::string name = needs_name ? entry.array_name() : "";
        sample[name] = view_npy(contents.emplace_back(entry.content()).bytes, DataType::undefined);
      }
    } else if (inputs.size() != 1) {
      fail("the model has {} inputs, so its samples must be .npz archives", inputs.size());
    } else if (is_npy(file.bytes)) {
      sample[""] = view_npy(file.bytes, inputs[0].type);
    }
  } catch (const Error& error) {
    fail("calibration {}: {}", subject, error.what());
  }
  if (!is_zip(file.bytes) && sample.empty()) {
    TensorInfo one = inputs[0];
    if (one.shape.size() == 4) one.shape[0] = one.min_shape[0] = one.max_shape[0] = 1;
    sample[""] = read_input(path, one, image);
  }
  store.add(sample, subject);
}

}  // namespace

void read_samples(const CalibrationOptions& options, SampleStore& store,
                  const ProgressHandler& progress) {
  constexpr const char* phase = "reading samples";
  if (options.next_sample) {
    for (size_t count = 0; const auto sample = options.next_sample();) {
      store.add(*sample, text("sample {}", ++count));
      progress(phase, count, 0);
    }
  } else {
    std::error_code ignored;
    const bool is_folder = fs::is_directory(options.data, ignored);
    const std::vector<fs::path> files =
        is_folder ? files_in(options.data) : std::vector{options.data};
    for (size_t i = 0; i < files.size(); ++i) {
      watching_files([&] { add_file(files[i], options.image, store); });
      progress(phase, i + 1, files.size());
    }
  }
  store.finish();
  if (store.size() == 0) fail("the calibration data holds no samples");
}

}  // namespace ingot::quant
