#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "attnjit/plan.h"
#include "jit/builder.h"

namespace attnjit::detail {

/// The text of `<folder>/<kernel>.cu`, if that file was emitted for this very kernel. Its opening comment, which names
/// the spec and the target, shows that. So one layer's edits never reach another layer's kernel of the same name.
std::optional<std::string> edited_source(const std::filesystem::path& folder, const Kernel& kernel,
                                         const Builder& reporter);

}  // namespace attnjit::detail
