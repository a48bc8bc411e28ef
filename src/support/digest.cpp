#include "support/digest.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "support/formatted.h"

namespace attnjit::detail {

std::string digest(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return formatted("{:016x}{:016x}", hash.high64, hash.low64);
}

}  // namespace attnjit::detail
