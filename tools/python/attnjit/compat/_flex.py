"""`torch.nn.attention.flex_attention.flex_attention`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from .._errors import ArgumentError
from ._common import attend_heads_first, broadcasts, check_inputs

if TYPE_CHECKING:
    from torch.nn.attention.flex_attention import AuxRequest, BlockMask

_ONE_BLOCK = 1 << 30  # torch's block size for a mask that lists nothing.
_LARGEST_UNIT = 256
_LEAST_COUNT = 64
_SHARPNESS = 2.0**30  # Scores times this have their largest as their log-sum-exp, to the last bit.


def flex_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    score_mod: Callable[..., Tensor] | None = None,
    block_mask: BlockMask | None = None,
    scale: float | None = None,
    enable_gqa: bool = False,
    return_lse: bool = False,
    kernel_options: Mapping[str, Any] | None = None,
    *,
    return_aux: AuxRequest | None = None,
) -> Any:
    """Attention on `[batch, heads, tokens, channels]`. It needs no torch.compile to be fast.

    A key is visible if `block_mask` lists its block and its `mask_mod` allows it. `kernel_options` tune torch's own
    kernels, and say nothing to these.
    """
    from torch.nn.attention import flex_attention as original

    from .. import _hook_functions

    check_inputs(query=query, key=key, value=value)
    _check_shapes(query, key, value, enable_gqa)
    if return_lse and return_aux is not None:
        raise ArgumentError("return_lse was given beside return_aux; give one of them")
    options: dict[str, Any] = {"scale": scale, "causal": False}
    if block_mask is not None and block_mask.BLOCK_SIZE[1] != _ONE_BLOCK:
        options.update(_lists(block_mask, query, key))
    if block_mask is not None and block_mask.mask_mod is not original.noop_mask:
        options["mask_mod"] = block_mask.mask_mod

    def attend(function: Callable[..., Tensor] | None, with_lse: bool) -> tuple[Tensor, Any]:
        given = _hook_functions.as_text({**options, "score_mod": function}, query.device, counts_from_first_query=True)
        return attend_heads_first(query, key, value, _with_bias(given, query, key), with_lse)

    def sharpened(score: Tensor, *site: Tensor) -> Tensor:
        return (score if score_mod is None else score_mod(score, *site)) * _SHARPNESS

    out, lse = attend(score_mod, return_lse if return_aux is None else return_aux.lse)
    if return_aux is None:
        return (out, lse) if return_lse else out
    return out, original.AuxOutput(lse, attend(sharpened, True)[1] / _SHARPNESS if return_aux.max_scores else None)


def _check_shapes(q: Tensor, k: Tensor, v: Tensor, shares_heads: bool) -> None:
    if not q.ndim == k.ndim == v.ndim == 4 or not broadcasts(k.shape[0], q.shape[0]):
        expected = "[batch, heads, tokens, channels], with a batch of 1 or that of query"
    elif q.shape[1] != k.shape[1] and not shares_heads:
        expected = "equally many heads, or enable_gqa=True"
    else:
        return
    raise ArgumentError(f"query is {list(q.shape)}, key {list(k.shape)} and value {list(v.shape)}; expected {expected}")


def _with_bias(options: dict[str, Any], q: Tensor, k: Tensor) -> dict[str, Any]:
    """A `score_mod` that only adds an element for each query and key becomes a `bias`, which is read by whole tiles."""
    from .._hook_text import added_element

    found = added_element(options["score_mod"] or "", options.get("mask_mod", ""))
    if not found:
        return options
    tensors, site = dict(options["tensors"]), ("request", "head", "q_index", "kv_pos")
    table = tensors.pop(found[0])
    bias = table.permute([found.index(axis) - 1 for axis in site if axis in found])
    for n, size in enumerate((*q.shape[:3], k.shape[2])):
        if site[n] in found and bias.shape[n] < size:
            raise ArgumentError(f"score_mod reads past the end of its tensor of shape {list(table.shape)}")
        bias = bias.narrow(n, 0, size) if site[n] in found else bias.unsqueeze(n)
    return {**options, "score_mod": None, "tensors": tensors, "bias": bias}


def _lists(mask: BlockMask, q: Tensor, k: Tensor) -> dict[str, Any]:
    """The mask's partial and full blocks as the lists of `select`. A survey finds out again which are full."""
    batch, heads, queries, _ = q.shape
    entries, lengths = mask.kv_indices, mask.kv_num_blocks
    requests, lists = (1, 1, *entries.shape[:-2])[-2:]
    has_lengths = mask.seq_lengths[0] == queries and mask.seq_lengths[1] == k.shape[2]
    if not (broadcasts(requests, batch) and broadcasts(lists, heads) and has_lengths):
        raise ArgumentError(
            f"block_mask is for {list(mask.shape)}; expected [{batch} or 1, {heads} or 1, {queries}, {k.shape[2]}]"
        )
    parts = [entries]
    if mask.full_kv_indices is not None:  # A negative entry is skipped.
        places = torch.arange(entries.shape[-1], dtype=lengths.dtype, device=lengths.device)
        parts = [entries.masked_fill(places >= lengths[..., None], -1), mask.full_kv_indices]
        lengths = mask.full_kv_num_blocks + entries.shape[-1]

    block_queries, unit = mask.BLOCK_SIZE
    if unit > _LARGEST_UNIT:
        units = next(n for n in range(2, unit + 1) if unit % n == 0 and unit // n <= _LARGEST_UNIT)
        within = torch.arange(units, dtype=entries.dtype, device=entries.device)
        parts = [(part[..., None] * units + within).flatten(-2) for part in parts]
        unit, lengths = unit // units, lengths * units
        parts = [part.masked_fill(part * unit >= k.shape[2], -1) for part in parts]

    used, count = sum([part.shape[-1] for part in parts]), _LEAST_COUNT
    while count < used:  # The count is part of the kernel, so few lengths may change it.
        count *= 4
    entries = torch.cat([*parts, entries[..., :1].expand(*entries.shape[:-1], count - used)], -1)
    return {
        "select": {"unit": unit, "per": "query" if lists == 1 else "head", "queries": block_queries},
        "selected": entries.expand(batch, lists, -1, -1).transpose(1, 2),
        "selected_lens": lengths.expand(batch, lists, -1).transpose(1, 2),
    }
