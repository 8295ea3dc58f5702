#include "cuda/device/compiler.h"

#include <nvrtc.h>

#include <atomic>

#include "core/hash.h"
#include "core/thread_pool.h"
#include "cuda/nvrtc/helpers.h"

namespace ingot::cuda {
namespace {

Library open_nvrtc(int latest) {
  for (int major = latest; major >= 12; --major) {
    try {
      return {text("libnvrtc.so.{}", major), text("nvrtc64_{}0_0.dll", major)};
    } catch (const Error& error) {
      log(LogLevel::debug, "{}", error.what());
    }
  }
  fail(
      "libnvrtc.so.{0} is not installed, or not on the library path. Install CUDA {0}'s toolkit, "
      "or ingot-engine[{1}]",
      latest, latest == 12 ? "cuda12" : "cuda");
}

struct Nvrtc {
  Library library;
  INGOT_IMPORT(version, nvrtcVersion);

  std::pair<int, int> release() const {
    std::pair<int, int> numbers;
    if (version(&numbers.first, &numbers.second) != NVRTC_SUCCESS) fail("NVRTC has no version");
    return numbers;
  }
};

/// The latest that knows the architecture, and whose machine code the driver can load.
const Nvrtc& nvrtc_for(int arch) {
  constexpr int oldest_in_cuda_13 = 75;
  static const bool has_driver_12 = driver_cuda_version() / 1000 == 12;
  if (has_driver_12 || arch < oldest_in_cuda_13) {
    static const Nvrtc of_cuda_12{open_nvrtc(12)};
    return of_cuda_12;
  }
  static const Nvrtc latest{open_nvrtc(13)};
  return latest;
}

/// The flags that bear on what a source means.
constexpr std::string_view language_flags = "--std=c++20 --device-as-default-execution-space";

std::vector<std::string> flags_for(const Target& target) {
  const std::pair<int, int> release = nvrtc_for(target.arch).release();
  std::vector<std::string> flags = split(language_flags, ' ');
  flags.push_back(text("--gpu-architecture={}_{}{}", target.runs_as_ptx() ? "compute" : "sm",
                       target.arch, target.has_wgmma ? "a" : ""));
  // This spares the parser a fifth of its work.
  if (release >= std::pair(12, 4)) flags.emplace_back("--minimal");
  // Otherwise the driver keeps a second copy of each kernel, out of `ingot cache`'s reach.
  if (release >= std::pair(12, 9)) flags.emplace_back("--no-cache");
  return flags;
}

/// Everything besides a kernel's name that decides its machine code.
std::string environment_name(const Target& target) {
  const std::string card = target.runs_as_ptx() ? text(" on sm_{}", target.assembled_arch) : "";
  return content_name(
      text("{} {}{}", compiler_version(target.arch), join(flags_for(target), " "), card));
}

/// Catches the fault that `opaque` avoids, by the bit field past the end of a word that it leaves.
void check_sign_masks(std::string_view ptx, const char* entry) {
  for (size_t at = ptx.find("bfe.u64"); at != ptx.npos; at = ptx.find("bfe.u64", at + 1)) {
    const std::string_view line = ptx.substr(at, ptx.find('\n', at) - at);
    if (line.find(", 63, ") != line.npos && !line.ends_with(" 1;"))
      fail("NVRTC 12 has compiled the kernel {} wrongly. Install NVRTC 13", entry);
  }
}

/// A process takes as long to start as a small kernel to compile, and holds about 200 MB.
int helpers_for(size_t kernels, int threads) {
  constexpr size_t fewest_kernels = 8;
  constexpr int most_helpers = 32;
  const bool pays = threads > 2 && kernels >= fewest_kernels;
  return pays && os::can_start_children ? std::min(threads, most_helpers) : 0;
}

std::string compile_one(const KernelSource& source, const Target& target, NvrtcHelpers& helpers,
                        int worker) {
  const Nvrtc& nvrtc = nvrtc_for(target.arch);
  NvrtcJob job{source.entry, source.text, flags_for(target)};
  for (const EmbeddedFile& file : embedded_kernel_files()) {
    job.header_names.emplace_back(file.name);
    job.header_texts.emplace_back(file.text);
  }
  std::optional<NvrtcOutcome> outcome = helpers.try_to_run(job, worker);
  if (!outcome) outcome = run_nvrtc(nvrtc.library.handle(), job);
  if (!outcome->error.empty()) {
    fail("NVRTC could not compile the kernel {} for sm_{}: {}", source.entry, target.arch,
         outcome->error);
  }
  if (nvrtc.release().first < 13) check_sign_masks(outcome->ptx, source.entry);
  return target.runs_as_ptx() ? target.assemble(outcome->ptx) : outcome->cubin;
}

}  // namespace

std::string KernelSource::name() const {
  static const SourceDigests digests(embedded_kernel_files());
  return content_name(digests.of(text).append(language_flags));
}

std::string compiler_version(int arch) {
  const auto [major, minor] = nvrtc_for(arch).release();
  return text("NVRTC {}.{}", major, minor);
}

void compile_kernels(const std::vector<KernelSource>& sources, const Target& target,
                     DiskCache& cache, const ProgressHandler& progress, CodeStore& code) {
  std::map<std::string, const KernelSource*> absent;
  for (const KernelSource& source : sources) {
    if (!code.contains(source.name())) absent.emplace(source.name(), &source);
  }
  if (absent.empty()) return;

  struct Job {
    const KernelSource* source;
    std::string code;
    std::exception_ptr failure;
  };
  const std::string environment = environment_name(target);
  std::vector<Job> jobs;
  for (const auto& [name, source] : absent) {
    if (auto cached = cache.find("kernels", environment + name)) {
      code[name] = *std::move(cached);
    } else {
      jobs.push_back({source});
    }
  }
  if (jobs.empty()) return;

  std::atomic<size_t> done = 0;
  std::atomic<bool> has_failed = false;
  ThreadPool& pool = ThreadScope::pool();
  NvrtcHelpers helpers(os::own_folder() / "ingot-nvrtc",
                       os::file_holding(reinterpret_cast<void*>(nvrtc_for(target.arch).version)),
                       helpers_for(jobs.size(), pool.size()));
  pool.for_each(std::ssize(jobs), [&](int64_t index, int worker) {
    if (has_failed) return;
    try {
      if (worker == 0 && progress) progress("compiling kernels", done, jobs.size());
      jobs[index].code = compile_one(*jobs[index].source, target, helpers, worker);
      ++done;
    } catch (...) {
      jobs[index].failure = std::current_exception();
      has_failed = true;
    }
  });
  for (const Job& job : jobs) {
    if (job.code.empty()) continue;
    cache.store("kernels", environment + job.source->name(), job.code);
    code[job.source->name()] = job.code;
  }
  for (const Job& job : jobs) {
    if (job.failure) std::rethrow_exception(job.failure);
  }
  if (!helpers.trouble().empty()) {
    log(LogLevel::warning, "kernels were compiled in this process, which is slower, because of {}",
        helpers.trouble());
  }
}

}  // namespace ingot::cuda
