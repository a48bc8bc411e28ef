"""The masks of the `mask-*` workloads, as attnjit takes them and as a function of positions."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch

BLOCK, SHARE_OF_BLOCKS = 128, 0.1


@dataclass
class Pattern:
    visible: Callable[[Any, Any, Any], Any]  # Of a request, a query's position and a key's, beside the causal rule.
    batch: dict[str, Any] = field(default_factory=dict)
    mask: dict[str, Any] = field(default_factory=dict)  # For `survey` and `run`.


def _from_first_keys(first: torch.Tensor, spec: dict[str, Any]) -> Pattern:
    """`first` is `[requests, tokens]`."""
    pattern = Pattern(lambda request, i, j: j >= first[request, i])
    if spec["mask"]["range"]:
        pattern.batch["key_ranges"] = torch.stack([first, torch.full_like(first, first.shape[1])], -1).flatten(0, 1)
    else:
        pattern.mask["tensors"] = {"document": first[0]}
    return pattern


def _blocks(spec: dict[str, Any], tokens: int, device: str) -> Pattern:
    count = tokens // BLOCK
    order, listed = torch.rand(count, count, device=device).argsort(), round(SHARE_OF_BLOCKS * count)
    shown = order.argsort() < listed
    lists = {"selected": order.int()[None, :, None], "selected_lens": shown.sum(1).int()[None, :, None]}
    mask = lists if spec["select"] else {"tensors": {"shown": shown.int()}}
    return Pattern(lambda request, i, j: shown[i // BLOCK, j // BLOCK], mask=mask)


def pattern_of(name: str, spec: dict[str, Any], tokens: int, parts: list[int], device: str) -> Pattern | None:
    """`parts` are the lengths of the documents, or of the prompts before they are padded to `tokens`."""
    lengths = torch.tensor(parts, dtype=torch.int32, device=device)
    if (right := spec["mask"]["window_right"]) is not None:
        return Pattern(lambda request, i, j: (j <= i + right) & (j > i - spec["mask"]["window"]))
    if name.startswith("mask-blocks"):
        return _blocks(spec, tokens, device)
    if name.startswith("mask-documents") and parts:
        return _from_first_keys((lengths.cumsum(0) - lengths).int().repeat_interleave(lengths)[None], spec)
    if name.startswith("mask-padded") and parts:
        return _from_first_keys((tokens - lengths)[:, None].expand(-1, tokens).contiguous(), spec)
    return None
