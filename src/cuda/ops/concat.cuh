// Copies the rows of one part of a Concat into the longer rows of the result.
//
// Config: Element.

using Element = Config::Element;

extern "C" __global__ void concat(const Element* part, Element* place, i64 count, i64 part_length,
                                  i64 row_length) {
  const i64 i = i64(blockIdx.x) * blockDim.x + threadIdx.x;
  wait_for_previous_step();
  if (i < count) place[i / part_length * row_length + i % part_length] = part[i];
}
