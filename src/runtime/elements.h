// Where the elements of a view lie, and copies between views on the host.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "attnjit/tensor.h"

namespace attnjit::detail {

using Shape = std::vector<std::int64_t>;

Shape shape_of(const Tensor& tensor);

/// From a view's lowest byte to its highest.
std::span<const std::byte> extent_of(const Tensor& tensor);

/// Between two host views of one dtype and shape, with any strides.
void copy_elements(const Tensor& from, const Tensor& to);

}  // namespace attnjit::detail
