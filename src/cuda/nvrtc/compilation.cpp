#include "cuda/nvrtc/compilation.h"

#include <nvrtc.h>

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
#include <stdexcept>

#include "os/os.h"

namespace ingot::cuda {
namespace {

enum JobField : protozero::pbf_tag_type {
  name_field = 1,
  source_field,
  flag_field,
  header_name_field,
  header_text_field
};
enum OutcomeField : protozero::pbf_tag_type { error_field = 1, ptx_field, cubin_field };

std::vector<const char*> pointers_to(const std::vector<std::string>& texts) {
  std::vector<const char*> pointers;
  pointers.reserve(texts.size());
  for (const std::string& each : texts) pointers.push_back(each.c_str());
  return pointers;
}

class NvrtcProgram {
 public:
  NvrtcProgram(void* library, const NvrtcJob& job) : library_(library) {
    check(find<decltype(nvrtcCreateProgram)>("nvrtcCreateProgram")(
        &program_, job.source.c_str(), job.name.c_str(), static_cast<int>(job.header_names.size()),
        pointers_to(job.header_texts).data(), pointers_to(job.header_names).data()));
  }
  NvrtcProgram(const NvrtcProgram&) = delete;
  NvrtcProgram& operator=(const NvrtcProgram&) = delete;
  ~NvrtcProgram() { destroy_(&program_); }

  void compile(const std::vector<std::string>& flags) const {
    const nvrtcResult result = find<decltype(nvrtcCompileProgram)>("nvrtcCompileProgram")(
        program_, static_cast<int>(flags.size()), pointers_to(flags).data());
    if (result != NVRTC_SUCCESS)
      throw std::runtime_error(describe(result) + ": " + get("ProgramLog"));
  }

  /// The "PTX", the "CUBIN" or the "ProgramLog".
  std::string get(const std::string& part) const {
    size_t size = 0;
    check(find<decltype(nvrtcGetPTXSize)>("nvrtcGet" + part + "Size")(program_, &size));
    std::string content(size, '\0');
    if (size > 0) check(find<decltype(nvrtcGetPTX)>("nvrtcGet" + part)(program_, content.data()));
    return content;
  }

 private:
  template <class Function>
  Function* find(const std::string& name) const {
    void* symbol = os::find_symbol(library_, name.c_str());
    if (symbol == nullptr) throw std::runtime_error("it is too old, and lacks " + name);
    return reinterpret_cast<Function*>(symbol);
  }

  std::string describe(nvrtcResult result) const {
    return find<decltype(nvrtcGetErrorString)>("nvrtcGetErrorString")(result);
  }

  void check(nvrtcResult result) const {
    if (result != NVRTC_SUCCESS) throw std::runtime_error(describe(result));
  }

  void* library_;
  decltype(&nvrtcDestroyProgram) destroy_ =
      find<decltype(nvrtcDestroyProgram)>("nvrtcDestroyProgram");
  nvrtcProgram program_ = nullptr;
};

}  // namespace

std::string NvrtcJob::to_message() const {
  std::string message;
  protozero::pbf_writer writer(message);
  writer.add_string(name_field, name);
  writer.add_string(source_field, source);
  for (const std::string& flag : flags) writer.add_string(flag_field, flag);
  for (const std::string& header : header_names) writer.add_string(header_name_field, header);
  for (const std::string& header : header_texts) writer.add_string(header_text_field, header);
  return message;
}

NvrtcJob NvrtcJob::from_message(const std::string& message) {
  NvrtcJob job;
  for (protozero::pbf_reader reader(message); reader.next();) {
    const protozero::pbf_tag_type field = reader.tag();
    const std::string content = reader.get_string();
    if (field == name_field) job.name = content;
    if (field == source_field) job.source = content;
    if (field == flag_field) job.flags.push_back(content);
    if (field == header_name_field) job.header_names.push_back(content);
    if (field == header_text_field) job.header_texts.push_back(content);
  }
  return job;
}

std::string NvrtcOutcome::to_message() const {
  std::string message;
  protozero::pbf_writer writer(message);
  writer.add_string(error_field, error);
  writer.add_string(ptx_field, ptx);
  writer.add_string(cubin_field, cubin);
  return message;
}

NvrtcOutcome NvrtcOutcome::from_message(const std::string& message) {
  NvrtcOutcome outcome;
  for (protozero::pbf_reader reader(message); reader.next();) {
    const protozero::pbf_tag_type field = reader.tag();
    const std::string content = reader.get_string();
    if (field == error_field) outcome.error = content;
    if (field == ptx_field) outcome.ptx = content;
    if (field == cubin_field) outcome.cubin = content;
  }
  return outcome;
}

NvrtcOutcome run_nvrtc(void* library, const NvrtcJob& job) {
  try {
    const NvrtcProgram program(library, job);
    program.compile(job.flags);
    return {.ptx = program.get("PTX"), .cubin = program.get("CUBIN")};
  } catch (const std::runtime_error& error) {
    return {.error = error.what()};
  }
}

}  // namespace ingot::cuda
