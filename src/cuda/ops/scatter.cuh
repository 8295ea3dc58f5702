// Scatters, a thread for `run` neighbouring updates. Those that meet in one element do so in any
// order.
//
// Config: Element, Index, Word, Addend, rank, depth, run, reduces, adds_natively and combine().
#include "ops/formulas/scattering.h"

using Element = Config::Element;

/// Exchanges the whole word that holds the element.
INLINE void reduce_atomically(Element* element, Element update) {
  using Word = Config::Word;
  union Parts {
    Word word;
    Element elements[sizeof(Word) / sizeof(Element)];
  };
  const u64 address = reinterpret_cast<u64>(element);
  Word* word = reinterpret_cast<Word*>(address - address % sizeof(Word));
  const int part = address % sizeof(Word) / sizeof(Element);
  for (Word seen = *word;;) {
    Parts next{seen};
    next.elements[part] =
        Stored<Element>::narrow(Config::combine(widen(next.elements[part]), widen(update)));
    const Word found = atomicCAS(word, seen, next.word);
    if (found == seen) return;
    seen = found;
  }
}

INLINE void combine_into(Element* element, Element update) {
  if constexpr (Config::adds_natively) {
    atomicAdd(reinterpret_cast<Config::Addend*>(element), Config::Addend(widen(update)));
  } else if constexpr (Config::reduces) {
    reduce_atomically(element, update);
  } else {
    *element = update;
  }
}

struct alignas(smaller(sizeof(Element) * Config::run, 16)) Run {
  Element updates[Config::run];
};

/// Returns false where there is no such instruction.
template <class T, int N>
INLINE bool add_at_once(T* /*elements*/, const T (& /*updates*/)[N]) {
  return false;
}

#if __CUDA_ARCH__ >= 900 && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1201
INLINE bool add_at_once(float* elements, const float (&updates)[4]) {
  asm volatile("red.global.add.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(elements), "f"(updates[0]),
               "f"(updates[1]), "f"(updates[2]), "f"(updates[3])
               : "memory");
  return true;
}
#endif

extern "C" __global__ void scatter(const __grid_constant__ ingot::formulas::ScatterArgs args,
                                   const Fault fault, bool follows_in_group) {
  const i64 number = (i64(blockIdx.x) * blockDim.x + threadIdx.x) * Config::run;
  const ConcurrentGroupMember member(follows_in_group);
  if (number >= args.count) return;
  const auto offsets = args.offsets_of(number, Config::rank);
  const i64 shift = args.shift_by<Config::Index>(offsets.index, Config::depth);
  if (shift < 0) {
    const auto report = [&](i64 index, i64 size) { fault.raise(index, size); };
    return args.find_bad_index<Config::Index>(offsets.index, Config::depth, report);
  }
  const Run run =
      *reinterpret_cast<const Run*>(static_cast<const Element*>(args.updates) + offsets.update);
  Element* elements = static_cast<Element*>(args.output) + offsets.output + shift;
  if (Config::adds_natively && add_at_once(elements, run.updates)) return;
#pragma unroll
  for (int i = 0; i < Config::run; ++i) combine_into(elements + i, run.updates[i]);
}
