// Range. Each element is computed afresh in 64 bits, so no error builds up.
//
// Config: Element, Number.

using Element = Config::Element;
using Number = Config::Number;

extern "C" __global__ void range(const Element* start, const Element* delta, Element* list,
                                 i64 count) {
  const i64 i = i64(blockIdx.x) * blockDim.x + threadIdx.x;
  wait_for_previous_step();
  if (i >= count) return;
  const Number value = Number(widen(*start)) + Number(i) * Number(widen(*delta));
  list[i] = Stored<Element>::narrow(Wide<Element>(value));
}
