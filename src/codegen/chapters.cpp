#include "codegen/chapters.h"

#include <algorithm>

namespace attnjit::detail {

const Chapter* chapter_of(std::string_view path) {
  static constexpr Chapter chapters[] = {
      {"Types", "common/types.cuh"},
      {"Constants", "constants/"},
      {"What the host passes", "", ".h"},
      {"Single instructions", "ptx/"},
      {"Reading the batch", "common/"},
      {"How a key is stored", "formats/"},
      {"Which keys an item sees", "keys/"},
      {"Attention's building blocks", "attention/"},
      {"The kernel itself"},
  };
  return std::ranges::find_if(
      chapters, [&](const Chapter& chapter) { return path.starts_with(chapter.start) && path.ends_with(chapter.end); });
}

}  // namespace attnjit::detail
