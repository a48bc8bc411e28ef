#pragma once

namespace attnjit::detail {

template <class T>
constexpr T ceil_div(T value, T step) {
  return (value + step - 1) / step;
}

template <class T>
constexpr T round_up(T value, T step) {
  return ceil_div(value, step) * step;
}

}  // namespace attnjit::detail
