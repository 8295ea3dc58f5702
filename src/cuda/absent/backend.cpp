#include "cuda/backend.h"

namespace ingot::cuda {

std::shared_ptr<Backend> make_backend(const BackendOptions& /*options*/) {
  fail("no GPU can be used, because this Ingot was built without CUDA's headers");
}

}  // namespace ingot::cuda
