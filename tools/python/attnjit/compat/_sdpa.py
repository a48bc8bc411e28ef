"""`torch.nn.functional.scaled_dot_product_attention`."""

import math
from typing import Any

import torch
from torch import Tensor

from .._errors import ArgumentError
from ._common import attend_heads_first, broadcasts, check_inputs, refuse_dropout


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """Attention on `[..., heads, tokens, channels]`. With `is_causal`, the first query belongs to the first key."""
    refuse_dropout(dropout_p)
    options: dict[str, Any] = {"scale": scale, "causal": False}
    if type(attn_mask).__name__ == "CausalBias":  # A tensor in name only, whose module is slow to import.
        from_last_key = attn_mask.variant.name == "LOWER_RIGHT"  # type: ignore[union-attr]
        options["causal"], is_causal, attn_mask = from_last_key, is_causal or not from_last_key, None
    check_inputs(query=query, key=key, value=value, attn_mask=attn_mask)

    q, k, v, outer = _in_four_dimensions(query, key, value, enable_gqa)
    queries, keys = q.shape[2], k.shape[2]
    if attn_mask is not None:
        options["bias"] = _as_bias(attn_mask, (*outer, queries, keys))
    if is_causal and queries <= keys:  # No query sees the later keys, and without them the two alignments agree.
        options["causal"] = True
        k, v = (k, v) if queries == keys else (k[:, :, :queries], v[:, :, :queries])
    elif is_causal:
        ends = torch.arange(1, queries + 1, dtype=torch.int32, device=q.device)
        options["key_ranges"] = torch.stack([torch.zeros_like(ends), ends], -1).expand(q.shape[0], -1, -1)
    out = attend_heads_first(q, k, v, options, with_lse=False)[0]
    return out if len(outer) == 2 else out.reshape(*outer, *out.shape[2:])


def _in_four_dimensions(q: Tensor, k: Tensor, v: Tensor, shares_heads: bool) -> tuple[Tensor, Tensor, Tensor, Any]:
    """Q, K and V with one batch dimension, and the sizes that the result has before its last two."""
    q_outer, k_outer = q.shape[:-2], k.shape[:-2]
    is_plain = len(q_outer) == 2 and len(k_outer) == 2 and k_outer == v.shape[:-2] and k_outer[0] == q_outer[0]
    if is_plain and (shares_heads or k_outer[1] == q_outer[1]):
        return q, k, v, q_outer

    shapes = f"query is {list(q.shape)}, key {list(k.shape)} and value {list(v.shape)}"
    if min(q.ndim, k.ndim, v.ndim) < 2:
        raise ArgumentError(f"{shapes}; expected [..., tokens, channels]")
    rank = max(q.ndim, k.ndim, v.ndim)
    q, k, v = [x[(None,) * (max(rank, 4) - x.ndim)] for x in (q, k, v)]
    heads = q.shape[-3] if shares_heads else max(q.shape[-3], k.shape[-3], v.shape[-3])
    if any(heads % x.shape[-3] if shares_heads else not broadcasts(x.shape[-3], heads) for x in (q, k, v)):
        raise ArgumentError(f"{shapes}; expected equally many heads, or with enable_gqa a multiple of key's in query")
    batch = torch.broadcast_shapes(q.shape[:-3], k.shape[:-3], v.shape[:-3])
    kv_heads = math.lcm(k.shape[-3], v.shape[-3])
    kv_batch = batch if math.prod(k.shape[:-3]) * math.prod(v.shape[:-3]) != 1 else k.shape[:-3]
    k, v = [_repeated(x, kv_batch, kv_heads) for x in (k, v)]
    return _repeated(q, batch, heads), k, v, (*batch, heads)[max(4 - rank, 0) :]


def _repeated(x: Tensor, batch: tuple[int, ...], heads: int) -> Tensor:
    x = x if x.shape[-3] == heads else x.repeat_interleave(heads // x.shape[-3], -3)
    return x if x.shape[:-3] == batch and x.ndim == 4 else x.expand(*batch, -1, -1, -1).flatten(0, -4).contiguous()


def _as_bias(mask: Tensor, shape: tuple[int, ...]) -> Tensor:
    """The numbers to add, in at most four dimensions. `shape` is that of the scores."""
    if mask.ndim > len(shape) or not all([broadcasts(mask.shape[n], shape[n]) for n in range(-mask.ndim, 0)]):
        raise ArgumentError(f"attn_mask has shape {list(mask.shape)}; expected one that broadcasts to {list(shape)}")
    if mask.dtype == torch.bool:
        mask = torch.where(mask, 0, torch.full((), -math.inf, dtype=torch.bfloat16, device=mask.device))
    elif not mask.is_floating_point():
        raise ArgumentError(f"attn_mask is {mask.dtype}; expected a boolean or an additive tensor")
    if len(shape) > 4 and mask.ndim > 3:
        mask = mask.expand(*shape[:-3], -1, -1, -1).flatten(0, -4)
    return mask
