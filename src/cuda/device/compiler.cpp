#include "cuda/device/compiler.h"

#include <nvrtc.h>

#include <atomic>

#include "core/hash.h"
#include "core/thread_pool.h"
#include "cuda/device/driver.h"

namespace ingot::cuda {
namespace {

/// The latest whose machine code the driver can load.
Library open_nvrtc() {
  const int driver_major = driver_cuda_version() / 1000;
  const int latest = driver_major == 12 ? 12 : 13;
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
  Library library = open_nvrtc();
  INGOT_IMPORT(version, nvrtcVersion);
  INGOT_IMPORT(error_text, nvrtcGetErrorString);
  INGOT_IMPORT(create, nvrtcCreateProgram);
  INGOT_IMPORT(destroy, nvrtcDestroyProgram);
  INGOT_IMPORT(compile, nvrtcCompileProgram);
  INGOT_IMPORT(log_size, nvrtcGetProgramLogSize);
  INGOT_IMPORT(log, nvrtcGetProgramLog);
  INGOT_IMPORT(code_size, nvrtcGetCUBINSize);
  INGOT_IMPORT(code, nvrtcGetCUBIN);
};

const Nvrtc& nvrtc() {
  static const Nvrtc functions;
  return functions;
}

void check_nvrtc(nvrtcResult result) {
  if (result != NVRTC_SUCCESS) fail("NVRTC failed: {}", nvrtc().error_text(result));
}

std::pair<int, int> release() {
  std::pair<int, int> numbers;
  check_nvrtc(nvrtc().version(&numbers.first, &numbers.second));
  return numbers;
}

/// The flags that bear on what a source means.
constexpr std::string_view language_flags = "--std=c++20 --device-as-default-execution-space";

std::vector<std::string> flags_for(int arch) {
  std::vector<std::string> flags = split(language_flags, ' ');
  flags.push_back(text("--gpu-architecture=sm_{}{}", arch, arch == 90 ? "a" : ""));
  // Threads take turns at NVRTC's parser, and this spares it a fifth of its work.
  if (release() >= std::pair(12, 4)) flags.emplace_back("--minimal");
  // Otherwise the driver keeps a second copy of each kernel, out of `ingot cache`'s reach.
  if (release() >= std::pair(12, 9)) flags.emplace_back("--no-cache");
  return flags;
}

/// Everything besides a kernel's name that decides its machine code.
std::string environment_name(int arch) {
  return content_name(text("{} {}", compiler_version(), join(flags_for(arch), " ")));
}

std::string compile_one(const KernelSource& source, int arch) {
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const EmbeddedFile& file : embedded_kernel_files()) {
    names.push_back(file.name);
    texts.push_back(file.text);
  }
  nvrtcProgram program = nullptr;
  check_nvrtc(nvrtc().create(&program, source.text.c_str(), source.entry,
                             static_cast<int>(names.size()), texts.data(), names.data()));
  const std::unique_ptr<nvrtcProgram, decltype(Nvrtc::destroy)> cleanup(&program, nvrtc().destroy);

  const std::vector<std::string> flags = flags_for(arch);
  std::vector<const char*> arguments;
  arguments.reserve(flags.size());
  for (const std::string& flag : flags) arguments.push_back(flag.c_str());
  const nvrtcResult result =
      nvrtc().compile(program, static_cast<int>(arguments.size()), arguments.data());
  size_t size = 0;
  check_nvrtc(nvrtc().log_size(program, &size));
  std::string messages(size, '\0');
  check_nvrtc(nvrtc().log(program, messages.data()));
  if (result != NVRTC_SUCCESS) {
    fail("NVRTC could not compile the kernel {} for sm_{}: {}", source.entry, arch,
         messages.c_str());
  }
  check_nvrtc(nvrtc().code_size(program, &size));
  std::string code(size, '\0');
  check_nvrtc(nvrtc().code(program, code.data()));
  return code;
}

}  // namespace

std::string KernelSource::name() const {
  static const SourceDigests digests(embedded_kernel_files());
  return content_name(digests.of(text).append(language_flags));
}

std::string compiler_version() { return text("NVRTC {}.{}", release().first, release().second); }

void compile_kernels(const std::vector<KernelSource>& sources, int arch, DiskCache& cache,
                     const ProgressHandler& progress, CodeStore& code) {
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
  const std::string environment = environment_name(arch);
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
      jobs[index].code = compile_one(*jobs[index].source, arch);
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
