// Integer powers, and integer divisions that report a zero. A thread makes each element.
//
// Config: Left, Right, rank, divides and apply().

struct Walk {
  i64 sizes[Config::rank];
  i64 left_strides[Config::rank];
  i64 right_strides[Config::rank];
  i64 count;
  const Config::Left* left;
  const Config::Right* right;
  Config::Left* output;
};

extern "C" __global__ void integer_arithmetic(const __grid_constant__ Walk p, const Fault fault) {
  const i64 number = i64(blockIdx.x) * blockDim.x + threadIdx.x;
  const Config::Left* left = p.left;
  const Config::Right* right = p.right;
  i64 rest = number;
#pragma unroll
  for (int axis = Config::rank - 1; axis >= 0; --axis) {
    const i64 at = axis == 0 ? rest : rest % p.sizes[axis];
    rest /= p.sizes[axis];
    left += at * p.left_strides[axis];
    right += at * p.right_strides[axis];
  }
  wait_for_previous_step();
  if (number >= p.count) return;
  if (Config::divides && *right == 0) {
    fault.raise();
    p.output[number] = 0;
  } else {
    p.output[number] = Config::apply(*left, *right);
  }
}
