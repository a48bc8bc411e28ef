// The parameter structs of an attention plan, compiled from the same text as on the device.
#pragma once

#include "runtime/batch.h"

namespace attnjit::detail {

#include "common/params.h"

}  // namespace attnjit::detail
