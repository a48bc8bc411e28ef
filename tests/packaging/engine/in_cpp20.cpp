// Merges one partial result in the emulator, and catches the emulator's fault when its memory is not lent.
#include <attnjit/attnjit.h>
#include <attnjit/emulator.h>

int main() {
  const attnjit::Emulator emulator({.arch = attnjit::Arch::sm_80});
  const attnjit::Planner planner({.device = emulator.device()});
  const attnjit::Dispatch merger = planner.load(planner.plan({.heads = 1, .head_dim = 8}, attnjit::Operation::merge));

  struct alignas(16) {
    std::uint16_t out[8] = {0x3f80};
    float lse = 0;
  } part;
  auto* out = static_cast<std::uint16_t*>(emulator.allocate(sizeof part.out));
  const attnjit::MergeArgs args{
      .parts = {{{part.out, attnjit::DType::bf16, {1, 1, 8}}, {&part.lse, attnjit::DType::f32, {1, 1}}}},
      .out = {out, attnjit::DType::bf16, {1, 1, 8}}};
  try {
    merger.merge(args);
    return 1;
  } catch (const attnjit::Error& error) {
    if (error.code() != attnjit::ErrorCode::device_failed) return 2;
  }
  const auto loan = emulator.lend(&part, sizeof part);
  merger.merge(args);
  return out[0] == part.out[0] ? 0 : 3;
}
