// What the renderer takes out of a template, and what it must leave.
#include <gtest/gtest.h>

#include "codegen/conditions.h"
#include "codegen/render.h"
#include "support/text.h"

namespace attnjit::detail {
namespace {

TEST(Conditions, KeepOnlyWhatIsUnknown) {
  Conditions conditions;
  for (const char* line :
       {"constexpr bool ON = true;", "constexpr bool OFF = !ON;", "constexpr int N = 4;", "constexpr float CAP = 0.0f;",
        "struct A {};", "struct B {};", "using T = A;", "struct Format {", "  static constexpr bool SCALED = N > 2;"}) {
    conditions.learn(line);
  }
  const std::pair<const char*, const char*> cases[] = {
      {"OFF", "false"},
      {"CAP > 0", "false"},
      {"N != 4 || Format::SCALED", "true"},
      {"ON && x", "x"},
      {"OFF && x", "false"},
      {"next() && OFF && x", "next() && false"},
      {"x || OFF && y", "x"},
      {"(OFF || x) && !(ON && ON)", "(x) && false"},
      {"SAME<T, A> && !SAME<T, B>", "true"},
      {"SAME<To, A>", "SAME<To, A>"},
      {"ON ? a : b", "a"},
      {"OFF ? a : x ? b : c", "x ? b : c"},
      {"ON ? x ? a : b : c", "ON ? x ? a : b : c"},
      {"N + 1 > 4", "N + 1 > 4"},
      {"f(ON || x)", "f(ON || x)"},
      {"!ON == x", "!ON == x"},
  };
  for (const auto& [condition, simpler] : cases) EXPECT_EQ(conditions.simplify(condition), simpler) << condition;

  conditions.learn("template <int N> DEVICE void f(bool ON) {");
  EXPECT_EQ(conditions.simplify("N > 2 && ON"), "N > 2 && ON");
}

/// What is left of a template for which ON is true and OFF is false.
std::string pruned(std::string_view text) {
  const Recipe recipe{.launch = {.name = "prefill"},
                      .entry = "test/kernel.cu",
                      .facts = {Constant::flag("ON", true), Constant::flag("OFF", false)},
                      .generated = {{"test/kernel.cu", std::string(text)}}};
  const std::string source = render(recipe, Spec{.heads = 1, .head_dim = 8}.resolved(), Arch::sm_90a);
  return source.substr(source.find('\n', source.rfind(part_prefix)));
}

TEST(Pruning, LeavesTheBranchThatIsTaken) {
  EXPECT_EQ(pruned(R"(
extern "C" __global__ void KERNEL_NAME(int x) {
  // This goes with its statement.
  if constexpr (OFF) a();
  if (ON) b();  // this stays
  if (OFF) {
    c();
  } else if (ON && x) {
    d("if (OFF) {");
  } else {
    if (OFF) e();
  }
  for (; x > 0; --x)
    if (OFF) f();
  x = OFF ? g() : h();
  if constexpr (ON) return;
  i();
}
)"),
            R"(
extern "C" __global__ void prefill(int x) {
  b();  // this stays
  if (x) {
    d("if (OFF) {");
  }
  for (; x > 0; --x)
    if (OFF) f();
  x = h();
  return;
}
)");
}

TEST(Pruning, LeavesWhatTheKernelReaches) {
  EXPECT_EQ(pruned(R"(
struct Wide {};
struct Narrow {};

// Only a dead branch calls this.
DEVICE int unreached() { return 1; }

template <class T> DEVICE int size() { return 2; }
template <> DEVICE int size<Wide>() { return 4; }
template <> DEVICE int size<Narrow>() { return 1; }

struct Shared {
  int first, unread;
  DEVICE int get() const { return first; }
  DEVICE int other() const { return unreached(); }
};

class Counter {
 public:
  DEVICE int total() const { return size<Wide>(); }

 private:
  int spare;
};

extern "C" __global__ void KERNEL_NAME(Shared s) {
  if (OFF) unreached();
  use(s.get(), Counter().total(), "other");  // spare
}
)"),
            R"(
struct Wide {};

template <class T> DEVICE int size() { return 2; }
template <> DEVICE int size<Wide>() { return 4; }

struct Shared {
  int first, unread;
  DEVICE int get() const { return first; }
};

class Counter {
 public:
  DEVICE int total() const { return size<Wide>(); }
};

extern "C" __global__ void prefill(Shared s) {
  use(s.get(), Counter().total(), "other");  // spare
}
)");
}

}  // namespace
}  // namespace attnjit::detail
