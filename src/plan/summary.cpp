#include "plan/summary.h"

#include <fmt/ranges.h>

#include <vector>

#include "spec/traits.h"
#include "support/formatted.h"

namespace attnjit::detail {
namespace {

using Phrases = std::vector<std::string>;

std::string storage(const Spec& spec) {
  const std::string values = formatted("{}{}", name(*spec.kv_dtype), spec.kv_scales ? " with scales for each row" : "");
  return spec.page_size == 0 ? "contiguous " + values : formatted("{} in pages of {}", values, spec.page_size);
}

std::string visibility(const Spec& spec) {
  const Mask& mask = spec.mask;
  Phrases rules;
  if (mask.causal) rules.emplace_back("not after it");
  if (mask.window) {
    rules.push_back(formatted("less than {} positions before it{}", *mask.window,
                              mask.sink_tokens ? formatted(" or among the first {}", *mask.sink_tokens) : ""));
  }
  if (mask.window_right) rules.push_back(formatted("at most {} positions after it", *mask.window_right));
  if (mask.chunk) rules.push_back(formatted("in its own chunk of {}", *mask.chunk));
  if (mask.range) rules.emplace_back("in its own range");
  if (spec.select) rules.push_back(formatted("in one of its list's units of {}", spec.select->unit));
  if (mask.custom != CustomMask::none) rules.emplace_back("allowed by the caller's mask bits");
  if (!spec.mask_mod.empty()) rules.emplace_back("allowed by mask_mod");
  if (rules.empty()) return "A query sees all keys of its request.";
  return formatted("A query sees the keys of its request that are {}.", fmt::join(rules, ", and "));
}

}  // namespace

std::string attention_summary(const Spec& spec) {
  Phrases text{formatted("For each of {} heads it computes softmax({:.6g} Q K') V.", spec.heads, *spec.scale)};
  if (group_size(spec) > 1) text.push_back(formatted("{} heads share each KV head.", group_size(spec)));
  text.push_back(visibility(spec));
  if (rotates_on_read(spec)) text.emplace_back("RoPE turns Q and K as they are read.");
  if (spec.softcap) text.push_back(formatted("A tanh keeps the logits within {:.6g}.", *spec.softcap));
  if (has_alibi(spec)) text.emplace_back("ALiBi lowers them with distance.");
  if (spec.bias) text.push_back(formatted("The caller's {} bias is added to them.", name(*spec.bias)));
  if (!spec.score_mod.empty()) text.emplace_back("score_mod has the last word on each logit.");
  if (spec.sinks) text.emplace_back("Each head's sink logit joins the softmax's sum.");
  text.push_back(formatted("Q and K have {} channels, and V {} {}.", spec.head_dim,
                           spec.shared_kv ? "is K's first" : "has", *spec.v_head_dim));
  text.push_back(formatted("Q is {}, the cache is {}, and the result is {}.", name(spec.dtype), storage(spec),
                           name(*spec.out_dtype)));
  text.emplace_back(
      "Each block draws items from the scheduler's list: some query rows of one request, against some "
      "of its keys. It takes those keys in steps, one tile at a time.");
  return formatted("{}", fmt::join(text, " "));
}

std::string write_summary(const Spec& spec) {
  Phrases text{formatted("It reads the new tokens' Q, K and V as {}.", name(*spec.append.input_dtype))};
  if (spec.append.bias) text.emplace_back("It adds their biases.");
  if (spec.append.qk_norm) text.emplace_back("Each head of Q and K gets an RMS norm.");
  if (rotates_on_write(spec)) text.emplace_back("RoPE turns Q and K.");
  text.push_back(formatted("Q is written as {}, and the keys go to their places in a cache of {}.", name(spec.dtype),
                           storage(spec)));
  return formatted("{}", fmt::join(text, " "));
}

}  // namespace attnjit::detail
