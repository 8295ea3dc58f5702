// DFT and STFT.
#include "backend/case.h"

namespace ingot::test {
namespace {

Value* integer(Sketch& g, const Dim& value) { return g.sizes({value}, DataType::int64, {}); }

void add_fourier_cases(Cases& cases) {
  // Each radix, primes, and lengths beyond a GPU's shared memory, one with a prime factor of 59.
  const std::vector<SymbolValues> lengths{{1, 1},  {2, 2},     {5, 840},  {300, 16},
                                          {3, 97}, {2, 16384}, {1, 7552}, {0, 4}};
  cases.push_back({"fft_complex",
                   [](Sketch& g) { return g.add("DFT", {g.input({g.batch, g.length, 2})}); },
                   lengths});
  const std::vector<SymbolValues> short_lengths{{1, 2}, {2, 11}, {70, 12}};
  cases.push_back({"fft_inverse_of_columns",
                   [](Sketch& g) {
                     return g.add("DFT",
                                  {g.input({g.batch, g.length, 5, 2}), nullptr, integer(g, 1)},
                                  {{"inverse", 1}});
                   },
                   short_lengths});
  cases.push_back({"fft_of_reals_cut_or_padded",
                   [](Sketch& g) {
                     Value* x = g.transpose(g.input({9, g.batch, g.length, 1}), {1, 2, 0, 3});
                     return g.add("DFT", {x, integer(g, g.length)}, {{"onesided", 1}});
                   },
                   short_lengths});
  cases.push_back({"fft_back_to_reals",
                   [](Sketch& g) {
                     return g.add("DFT", {g.input({g.batch, g.length, 6, 2}), integer(g, g.length)},
                                  {{"onesided", 1}, {"inverse", 1}});
                   },
                   short_lengths});
  cases.push_back({"fft_in_fp64",
                   [](Sketch& g) {
                     return g.add("DFT", {g.input({g.batch, g.length, 1}, {}, DataType::float64)});
                   },
                   short_lengths});
  cases.push_back({"fft_of_complex_frames", [](Sketch& g) {
                     Value* x = g.input({g.batch, 30, 2});
                     return g.add("STFT", {x, integer(g, 7), nullptr, integer(g, 13)},
                                  {{"onesided", 0}});
                   }});
  cases.push_back({"fft_of_frames",
                   [](Sketch& g) {
                     return g.add("STFT", {g.input({g.batch, g.length, 1}), integer(g, 16),
                                           g.random_constant({40}), integer(g, 40)});
                   },
                   {{1, 40}, {3, 1001}, {0, 50}}});
}

const Registered<CaseFamily> fourier_cases{add_fourier_cases};

}  // namespace
}  // namespace ingot::test
