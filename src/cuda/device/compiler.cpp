#include "cuda/device/compiler.h"

#include <nvrtc.h>

#include <atomic>

#include "core/hash.h"
#include "core/thread_pool.h"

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
  INGOT_IMPORT(error_text, nvrtcGetErrorString);
  INGOT_IMPORT(create, nvrtcCreateProgram);
  INGOT_IMPORT(destroy, nvrtcDestroyProgram);
  INGOT_IMPORT(compile, nvrtcCompileProgram);
  INGOT_IMPORT(log_size, nvrtcGetProgramLogSize);
  INGOT_IMPORT(log, nvrtcGetProgramLog);
  INGOT_IMPORT(code_size, nvrtcGetCUBINSize);
  INGOT_IMPORT(code, nvrtcGetCUBIN);
  INGOT_IMPORT(ptx_size, nvrtcGetPTXSize);
  INGOT_IMPORT(ptx, nvrtcGetPTX);

  void check(nvrtcResult result) const {
    if (result != NVRTC_SUCCESS) fail("NVRTC failed: {}", error_text(result));
  }

  std::pair<int, int> release() const {
    std::pair<int, int> numbers;
    check(version(&numbers.first, &numbers.second));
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
  // Threads take turns at NVRTC's parser, and this spares it a fifth of its work.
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

std::string compile_one(const KernelSource& source, const Target& target) {
  const Nvrtc& nvrtc = nvrtc_for(target.arch);
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const EmbeddedFile& file : embedded_kernel_files()) {
    names.push_back(file.name);
    texts.push_back(file.text);
  }
  nvrtcProgram program = nullptr;
  nvrtc.check(nvrtc.create(&program, source.text.c_str(), source.entry,
                           static_cast<int>(names.size()), texts.data(), names.data()));
  const std::unique_ptr<nvrtcProgram, decltype(Nvrtc::destroy)> cleanup(&program, nvrtc.destroy);

  const std::vector<std::string> flags = flags_for(target);
  std::vector<const char*> arguments;
  arguments.reserve(flags.size());
  for (const std::string& flag : flags) arguments.push_back(flag.c_str());
  const nvrtcResult result =
      nvrtc.compile(program, static_cast<int>(arguments.size()), arguments.data());
  size_t size = 0;
  nvrtc.check(nvrtc.log_size(program, &size));
  std::string messages(size, '\0');
  nvrtc.check(nvrtc.log(program, messages.data()));
  if (result != NVRTC_SUCCESS) {
    fail("NVRTC could not compile the kernel {} for sm_{}: {}", source.entry, target.arch,
         messages.c_str());
  }
  const auto read = [&](auto size_of, auto copy) {
    nvrtc.check(size_of(program, &size));
    std::string code(size, '\0');
    nvrtc.check(copy(program, code.data()));
    return code;
  };
  const auto ptx = [&] { return read(nvrtc.ptx_size, nvrtc.ptx); };
  if (nvrtc.release().first < 13) check_sign_masks(ptx(), source.entry);
  return target.runs_as_ptx() ? target.assemble(ptx()) : read(nvrtc.code_size, nvrtc.code);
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
  ThreadScope::pool().for_each(std::ssize(jobs), [&](int64_t index, int worker) {
    if (has_failed) return;
    try {
      if (worker == 0 && progress) progress("compiling kernels", done, jobs.size());
      jobs[index].code = compile_one(*jobs[index].source, target);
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
}

}  // namespace ingot::cuda
