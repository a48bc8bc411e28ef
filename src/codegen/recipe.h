#pragma once

#include <string>
#include <vector>

#include "attnjit/plan.h"
#include "codegen/launch_record.h"

namespace attnjit::detail {

/// The type in templates/common/types.cuh that stands for `dtype`.
const char* tag_of(DType dtype);

/// One named value, type or file of a kernel's preamble.
struct Constant {
  std::string type;  ///< "int", "bool", "float", an array such as "u64[]", "using" for a type alias, or "file".
  std::string name;
  std::string value;
  std::string reason;

  static Constant integer(std::string name, long long value, std::string reason = {});
  static Constant flag(std::string name, bool value, std::string reason = {});
  static Constant real(std::string name, double value, std::string reason = {});
  /// An alias of `tag_of(dtype)`.
  static Constant alias(std::string name, DType dtype, std::string reason = {});
  /// An array in device memory, which may be indexed at run time.
  static Constant table(const std::string& element, std::string name, const std::vector<std::string>& values,
                        std::string reason = {});
  /// The template that `#include NAME` stands for.
  static Constant file(std::string name, std::string path, std::string reason = {});

  bool is_file() const { return type == "file"; }
  std::string declaration() const;
};

/// The shortest literal that gives the float nearest to `value`.
std::string float_literal(double value);

/// Text that stands in for a file under templates/.
struct SourceFile {
  std::string path;
  std::string text;
  bool verbatim = false;  ///< It is not pruned, and from its first line of code on it may hold a user's text.
};

/// What the planner decided for one kernel: all that rendering needs.
struct Recipe {
  LaunchRecord launch{};
  std::string purpose{};
  std::string summary{};            ///< What it computes, in a few sentences.
  std::string entry{};              ///< The template that defines the kernel.
  std::vector<Constant> facts{};    ///< What follows from the spec and the target.
  std::vector<Constant> choices{};  ///< What the planner chose, each with its reason.
  std::vector<SourceFile> generated{};
};

}  // namespace attnjit::detail
