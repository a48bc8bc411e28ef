#include "codegen/wgmma.h"
#include "support/formatted.h"

namespace attnjit::detail {
namespace {

/// `count` items, `per_line` to a line.
template <class Item>
std::string wrapped(int count, int per_line, std::string_view line_break, Item item) {
  std::string text;
  for (int i = 0; i < count; ++i) {
    if (i > 0) text += i % per_line == 0 ? line_break : ", ";
    text += item(i);
  }
  return text;
}

std::string wrapper(const WgmmaShape& shape) {
  const int count = shape.columns / 2;
  const bool fp8 = shape.dtype == DType::fp8_e4m3;
  const std::string_view type = fp8 ? "e4m3" : name(shape.dtype);
  const auto operand = [](int i) { return formatted("%{}", i); };
  const auto accumulators = [](int i) { return formatted("FOUR({})", 4 * i); };

  std::string a = operand(count + 3);
  if (shape.a_in_registers) a = formatted("{{%{}, %{}, %{}, %{}}}", count + 3, count + 4, count + 5, count + 6);
  // Only 16-bit operands in shared memory have flags that transpose them.
  const std::string transposes = fp8 ? "" : formatted("{}, %{}", shape.a_in_registers ? "" : ", 0", count + 2);

  return formatted(
      R"(
template <bool B_TRANSPOSED> DEVICE void wgmma({tag}, float (&d)[{count}], {a_type} a, u64 b, bool accumulate) {{
  asm volatile(
      "{{ .reg .pred accumulate; setp.ne.b32 accumulate, %{flag}, 0;\n"
      "  wgmma.mma_async.sync.aligned.m64n{columns}k{depth}.f32.{type}.{type} {{"
      "{registers}"
      "}}, {a}, %{count}, accumulate, 1, 1{transposes}; }}"
      : {accumulators}
      : "l"(b), "r"(int{{accumulate}}), "n"(int{{B_TRANSPOSED}}), {a_inputs});
}}
)",
      fmt::arg("tag", tag_of(shape.dtype)), fmt::arg("count", count),
      fmt::arg("a_type", shape.a_in_registers ? "const u32*" : "u64"), fmt::arg("flag", count + 1),
      fmt::arg("columns", shape.columns), fmt::arg("depth", fp8 ? 32 : 16), fmt::arg("type", type),
      fmt::arg("registers", wrapped(count, 22, ",\"\n      \"", operand)), fmt::arg("a", a),
      fmt::arg("transposes", transposes), fmt::arg("accumulators", wrapped(count / 4, 11, ",\n        ", accumulators)),
      fmt::arg("a_inputs", shape.a_in_registers ? R"("r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]))" : R"("l"(a))"));
}

}  // namespace

SourceFile wgmma_shapes(const WgmmaShape& scores, const WgmmaShape& values) {
  std::string text =
      R"(// d = a * b, or with `accumulate` d += a * b, over 32 bytes of each row of A. B is a descriptor of shared memory, and A
// is one too or 4 words of each thread. B's rows are the product's columns, or with B_TRANSPOSED its inner dimension.
#include "ptx/wgmma.cuh"
#define FOUR(i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3])
)";
  text += wrapper(scores);
  if (values != scores) text += wrapper(values);
  return {"ptx/wgmma_shapes.cuh", text};
}

}  // namespace attnjit::detail
