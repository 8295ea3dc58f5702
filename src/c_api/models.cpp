// What the C interface tells of a model without building it.
#include <algorithm>

#include "c_api/handles.h"
#include "ingot/model_info.h"
#include "os/os.h"

namespace ingot::c_api {

extern "C" {

INGOT_API int32_t ingot_supports_operator(const char* name) {
  bool is_known = false;
  guarded(INGOT_INVALID_ARGUMENT, [&] {
    static const std::vector<std::string> known = supported_operators();
    is_known = std::ranges::binary_search(known, text_of(name, "the name"));
  });
  return is_known ? 1 : 0;
}

INGOT_API IngotStatus ingot_check_file(const char* onnx_path, const IngotOptions* options) {
  return guarded(INGOT_BUILD_FAILED, [&] {
    read_model_info(os::path_of(text_of(onnx_path, "the path")),
                    or_defaults(options).build.plugins);
  });
}

}  // extern "C"
}  // namespace ingot::c_api
