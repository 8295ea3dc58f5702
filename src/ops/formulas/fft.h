// The parts of a fast Fourier transform (FFT): Stockham's passes, which need no reordering, and
// Bluestein's algorithm, which turns a length with a large prime factor into a convolution.
#pragma once

#include "ops/formulas/basics.h"

namespace ingot::formulas {

/// `T` is a real number, or a vector of them for several signals.
template <class T>
struct alignas(sizeof(T) <= 8 ? 2 * sizeof(T) : sizeof(T)) Complex {
  T re;
  T im;

  INGOT_FORMULA Complex operator+(const Complex& b) const { return {re + b.re, im + b.im}; }
  INGOT_FORMULA Complex operator-(const Complex& b) const { return {re - b.re, im - b.im}; }
  template <class Real>
  INGOT_FORMULA Complex operator*(const Complex<Real>& b) const {
    return {re * b.re - im * b.im, re * b.im + im * b.re};
  }
  template <class Real>
  INGOT_FORMULA Complex scaled(Real factor) const {
    return {re * factor, im * factor};
  }
  INGOT_FORMULA Complex conjugate() const { return {re, -im}; }
  INGOT_FORMULA Complex times_i() const { return {-im, re}; }
};

/// Joins transforms of `span` points into ones `radix` times as long.
struct FftPass {
  int radix;
  int span;
  int butterflies;
  /// Between the roots of unity that neighbouring butterflies use.
  int root_stride;
};

/// How one length is transformed. Its table holds `size` roots of unity, and for Bluestein's
/// algorithm then the `size` points of the filter's spectrum and the `length` points of the chirp.
struct FftPlan {
  static constexpr int most_passes = 20;

  int length;
  /// What the passes transform. Its prime factors are 7 at most.
  int size;
  int pass_count;
  FftPass passes[most_passes];

  INGOT_FORMULA bool uses_bluestein() const { return size != length; }
  INGOT_FORMULA int64_t filter_offset() const { return size; }
  INGOT_FORMULA int64_t chirp_offset() const { return int64_t{2} * size; }
};

/// Butterfly `number` of a pass. `phase` is `number % pass.span`.
template <int Radix, class T, class Real>
INGOT_FORMULA void butterfly(const FftPass& pass, int number, int phase, const Complex<Real>* roots,
                             const Complex<T>* from, Complex<T>* to) {
  Complex<T> x[Radix];
  x[0] = from[number];
  for (int i = 1; i < Radix; ++i) {
    x[i] = from[number + i * pass.butterflies] * roots[i * phase * pass.root_stride];
  }
  to += (number - phase) * Radix + phase;
  const int64_t span = pass.span;
  if constexpr (Radix == 2) {
    to[0] = x[0] + x[1];
    to[span] = x[0] - x[1];
  } else if constexpr (Radix == 4) {
    const Complex<T> turned = (x[1] - x[3]).times_i();
    to[0] = (x[0] + x[2]) + (x[1] + x[3]);
    to[span] = (x[0] - x[2]) - turned;
    to[2 * span] = (x[0] + x[2]) - (x[1] + x[3]);
    to[3 * span] = (x[0] - x[2]) + turned;
  } else {
    // Mirrored points have the same cosine and opposite sines.
    Complex<T> total = x[0];
    for (int bin = 1; bin <= Radix / 2; ++bin) {
      Complex<T> even = x[0];
      Complex<T> odd{};
      for (int i = 1; i <= Radix / 2; ++i) {
        const Complex<Real> root = roots[i * bin % Radix * pass.butterflies];
        even = even + (x[i] + x[Radix - i]).scaled(root.re);
        odd = odd + (x[i] - x[Radix - i]).scaled(root.im);
      }
      total = total + (x[bin] + x[Radix - bin]);
      to[bin * span] = even + odd.times_i();
      to[(Radix - bin) * span] = even - odd.times_i();
    }
    to[0] = total;
  }
}

/// Calls `action` with the radix as its template argument.
template <class Action>
INGOT_FORMULA void with_radix(int radix, const Action& action) {
  switch (radix) {
    case 2: return action.template operator()<2>();
    case 3: return action.template operator()<3>();
    case 4: return action.template operator()<4>();
    case 5: return action.template operator()<5>();
    default: return action.template operator()<7>();
  }
}

/// One run of a `DftDesc`. The inverse is the conjugate of the transform of the conjugate, scaled.
struct DftArgs {
  struct Strides {
    int64_t outer;
    int64_t inner;
    int64_t point;
    int64_t part;
  };

  FftPlan plan;
  const void* input;
  /// Null, or a factor for each point.
  const void* window;
  void* output;
  Strides input_strides;
  Strides output_strides;
  int64_t signals;
  int64_t inner;
  int input_points;
  int output_points;
  bool has_complex_input;
  bool has_complex_output;
  bool is_inverse;

  INGOT_FORMULA int64_t start_of(int64_t signal, const Strides& strides) const {
    return signal / inner * strides.outer + signal % inner * strides.inner;
  }

  /// Point `i` of what the passes start from. `read(offset)` gives an element of the signal.
  template <class Real, class Read>
  INGOT_FORMULA auto point(int i, const Complex<Real>* table, const Read& read) const {
    // A real signal's spectrum is given by its first half.
    const bool is_mirrored = !has_complex_output && i > plan.length / 2;
    const int at = is_mirrored ? plan.length - i : i;
    Complex<decltype(read(0))> x{};
    if (i >= plan.length || at >= input_points) return x;
    x.re = read(at * input_strides.point);
    if (has_complex_input) x.im = read(at * input_strides.point + input_strides.part);
    if (is_inverse != is_mirrored) x = x.conjugate();
    if (window != nullptr) x = x.scaled(static_cast<const Real*>(window)[i]);
    return plan.uses_bluestein() ? x * table[plan.chirp_offset() + i] : x;
  }

  /// Between the two transforms of Bluestein's algorithm, of which the second is an inverse.
  template <class T, class Real>
  INGOT_FORMULA Complex<T> filtered(int i, const Complex<Real>* table, const Complex<T>& x) const {
    return (x * table[plan.filter_offset() + i]).conjugate();
  }

  /// Point `i` of the output, from that of the last pass.
  template <class T, class Real>
  INGOT_FORMULA Complex<T> result(int i, const Complex<Real>* table, Complex<T> x) const {
    if (plan.uses_bluestein()) x = x.conjugate() * table[plan.chirp_offset() + i];
    return is_inverse ? x.conjugate().scaled(1 / static_cast<Real>(plan.length)) : x;
  }
};

}  // namespace ingot::formulas
