"""A boolean mask as the arguments of `attnjit.attention` that say the same, and back."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch

from ._torch import needs_operator

Shape = tuple[int, int, int, int]  # [batch, 1, queries, keys]

_KEPT_KEYS = "keep(request, kv_pos) != 0"
_PAIRS_AT_ONCE = 2**26


@dataclass(eq=False)
class Rule:
    mask: dict[str, Any]  # The spec's.
    tensors: dict[str, torch.Tensor] = field(default_factory=dict)
    keep: torch.Tensor | None = None  # [batch, keys], for padding that lies between real keys.

    def arguments(self, shape: Shape, device: torch.device) -> dict[str, Any]:
        given: dict[str, Any] = {"mask": self.mask, **{name: x.to(device) for name, x in self.tensors.items()}}
        if "key_ranges" in given:
            given["key_ranges"] = given["key_ranges"].expand(shape[0], shape[2], 2)
        if self.keep is not None:
            given.update(mask_mod=_KEPT_KEYS, tensors={"keep": self.keep.to(device).expand(shape[0], -1)})
        return given

    def has_equal_rows(self) -> bool:
        ranges = self.tensors.get("key_ranges")
        return self.mask == {"causal": False} and (ranges is None or ranges.shape[1] == 1)

    def visible(self, shape: Shape, device: torch.device) -> torch.Tensor:
        batch, _, queries, keys = shape
        if "mask_bits" in self.tensors:
            packed = self.tensors["mask_bits"].to(device).view(batch, -1, 1)
            bits = packed >> torch.arange(8, dtype=torch.uint8, device=device) & 1
            return bits.flatten(1)[:, : queries * keys].reshape(shape).bool()
        key = torch.arange(keys, device=device)
        used = self.tensors["kv_lens"].to(device)[:, None, None] if "kv_lens" in self.tensors else keys
        position = torch.arange(queries, device=device)[:, None] + used - queries
        shown = (key < used).expand(batch, queries, keys)
        ahead = 0 if self.mask.get("causal", True) else self.mask.get("window_right")
        if ahead is not None:
            shown = shown & (key <= position + ahead)
        if self.mask.get("window"):
            shown = shown & (key > position - self.mask["window"])
        if "key_ranges" in self.tensors:
            ranges = self.tensors["key_ranges"].to(device)
            shown = shown & (key >= ranges[..., :1]) & (key < ranges[..., 1:])
        if self.keep is not None:
            shown = shown & self.keep.to(device)[:, None]
        return shown[:, None].contiguous()


def can_look_at(tensor: torch.Tensor) -> bool:
    """Whether the host may branch on its values."""
    return not needs_operator([tensor]) and not (tensor.is_cuda and torch.cuda.is_current_stream_capturing())


def ranges_of(visible: torch.Tensor) -> torch.Tensor:
    """For each row of the last dimension: its first visible key, and the one after its last."""
    shown = visible.to(torch.uint8)
    ends = (shown.shape[-1] - shown.flip(-1).argmax(-1)) * shown.amax(-1)
    return torch.stack([shown.argmax(-1), ends], -1).int()


def has_holes(visible: torch.Tensor) -> bool:
    """Whether the visible keys of some row are not all adjacent."""
    starts = visible[..., 0] + (visible[..., 1:] & ~visible[..., :-1]).sum(-1, dtype=torch.int32)
    return bool((starts > 1).any())


def as_bits(visible: torch.Tensor) -> Rule:
    flat = visible.flatten(1).to(torch.uint8)
    octets = torch.nn.functional.pad(flat, (0, -flat.shape[1] % 8)).unflatten(1, (-1, 8))
    packed = (octets << torch.arange(8, dtype=torch.uint8, device=flat.device)).sum(2, dtype=torch.uint8)
    offsets = torch.arange(packed.shape[0] + 1, dtype=torch.int32, device=flat.device) * packed.shape[1]
    return Rule({"causal": False, "custom": True}, {"mask_bits": packed.flatten(), "mask_indptr": offsets})


def from_rows(shape: Shape, rows: Callable[[int, int], torch.Tensor]) -> Rule:
    """Ranges if they will do, and otherwise bits. `rows(first, count)` gives some queries' part of the mask."""
    batch, _, queries, keys = shape
    if torch.compiler.is_compiling() or 0 in shape:
        return as_bits(rows(0, queries))
    at_once, ranges = max(1, _PAIRS_AT_ONCE // (batch * keys)), []
    for first in range(0, queries, at_once):
        visible = rows(first, min(at_once, queries - first))
        if not can_look_at(visible) or has_holes(visible):
            return as_bits(visible if queries <= at_once else rows(0, queries))
        ranges.append(ranges_of(visible[:, 0]))
    return Rule({"causal": False}, {"key_ranges": torch.cat(ranges, 1)})
