"""FlashAttention's function on a cache, which may first rotate and write new tokens."""

from typing import Any

import torch
from torch import Tensor

from .. import _lengths
from .._errors import ArgumentError
from ._common import check_inputs
from ._flash import Window, add_given, attend_flash, launch_of, one_table, rules
from ._flash_write import Cache, NewTokens, Rope, lengths_of, places_of, write, write_rotated

_PAST_ALL_KEYS = 2**31 - 1


def flash_attn_with_kvcache(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    k: Tensor | None = None,
    v: Tensor | None = None,
    rotary_cos: Tensor | None = None,
    rotary_sin: Tensor | None = None,
    cache_seqlens: int | Tensor | None = None,
    cache_batch_idx: Tensor | None = None,
    cache_leftpad: Tensor | None = None,
    block_table: Tensor | None = None,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Window = (-1, -1),
    softcap: float = 0.0,
    rotary_interleaved: bool = True,
    alibi_slopes: Tensor | None = None,
    num_splits: int = 0,
    return_softmax_lse: bool = False,
    *,
    qv: Tensor | None = None,
    page_table: Tensor | None = None,
    cu_seqlens_q: Tensor | None = None,
    cu_seqlens_k_new: Tensor | None = None,
    max_seqlen_q: int | None = None,
    rotary_seqlens: Tensor | None = None,
    q_descale: Tensor | None = None,
    k_descale: Tensor | None = None,
    v_descale: Tensor | None = None,
    attention_chunk: int = 0,
    scheduler_metadata: Tensor | None = None,
    pack_gqa: bool | None = None,
    sm_margin: int = 0,
    sinks: Tensor | None = None,
) -> Any:
    """Writes `k` and `v` to the cache after its `cache_seqlens` tokens, then attends to all of them.

    RoPE turns the new keys, and Q: query `i` by the angle of new key `i` if there is a mask, else by that of the first.
    """
    check_inputs(q=q, k_cache=k_cache, v_cache=v_cache, k=k, v=v, qv=qv)
    _check_companions(k, v, rotary_cos, rotary_sin, cache_seqlens, cu_seqlens_k_new, rotary_seqlens)
    options = rules(softmax_scale, causal, window_size, attention_chunk, softcap, alibi_slopes)
    requests = q.shape[0] if cu_seqlens_q is None else cu_seqlens_q.shape[0] - 1
    keys = _cached_keys(k_cache, requests, cache_seqlens, cache_batch_idx, one_table(block_table, page_table))

    q_offsets = None if cu_seqlens_q is None else _as_indices(cu_seqlens_q, q)
    if k is not None and v is not None:
        new = NewTokens(k, v, None if cu_seqlens_k_new is None else _as_indices(cu_seqlens_k_new, q))
        keys["kv_lens"] = keys["kv_lens"] + lengths_of(k, new.offsets)
        cache = Cache(keys, k_cache, v_cache, k_descale, v_descale)
        if rotary_cos is None or rotary_sin is None:
            write(cache, new)
        else:
            rope = Rope(rotary_cos, rotary_sin, rotary_interleaved, rotary_seqlens)
            q = write_rotated(cache, new, rope, q, q_offsets, q_advances=options["mask"] != {"causal": False})

    if cache_leftpad is not None:
        chunk = options["mask"].pop("chunk", 0)
        options["key_ranges"] = _after_padding(q, q_offsets, _as_indices(cache_leftpad, q), keys["kv_lens"], chunk)
    add_given(options, **keys, q_indptr=q_offsets, sinks=sinks)
    add_given(options, q_scale=q_descale, k_scale=k_descale, v_scale=v_descale)
    launch = launch_of(q, max_seqlen_q, sm_margin, num_splits)
    out, lse = attend_flash(q, k_cache, v_cache, qv, options, launch, return_softmax_lse)
    return (out, lse) if return_softmax_lse else out


def _check_companions(k: Any, v: Any, cos: Any, sin: Any, lengths: Any, new_offsets: Any, rotary_lengths: Any) -> None:
    given = {"k": k, "v": v, "rotary_cos": cos, "rotary_sin": sin, "cache_seqlens": lengths}
    given.update(cu_seqlens_k_new=new_offsets, rotary_seqlens=rotary_lengths)
    for name, needed in (
        *(("k", "v"), ("v", "k"), ("k", "cache_seqlens"), ("cu_seqlens_k_new", "k")),
        *(("rotary_cos", "rotary_sin"), ("rotary_sin", "rotary_cos"), ("rotary_cos", "k")),
        ("rotary_seqlens", "rotary_cos"),
    ):
        if given[name] is not None and given[needed] is None:
            raise ArgumentError(f"{name} was given without {needed}")


def _as_indices(tensor: Tensor, like: Tensor) -> Tensor:
    return tensor.to(like.device, torch.int32).contiguous()


def _cached_keys(cache: Tensor, requests: int, lengths: Any, rows: Tensor | None, table: Tensor | None) -> Any:
    """The part of a `Batch` that says where the keys are."""
    if lengths is None:
        lengths = cache.shape[1] * (1 if table is None else table.shape[1])
    is_tensor = isinstance(lengths, Tensor)
    keys = {"kv_lens": _as_indices(lengths, cache) if is_tensor else _lengths.fresh(cache.device, requests, lengths)}
    if table is not None:
        keys["page_table"] = _as_indices(table if rows is None else table[rows], cache)
    elif rows is not None:
        keys["cache_rows"] = _as_indices(rows, cache)
    return keys


def _after_padding(q: Tensor, offsets: Tensor | None, padding: Tensor, kv_lens: Tensor, chunk: int) -> Tensor:
    """The `key_ranges` that hide the padding. Chunks count from its end, so they become ranges too."""
    if offsets is None and not chunk:
        return torch.nn.functional.pad(padding[:, None, None], (0, 1), value=_PAST_ALL_KEYS).expand(*q.shape[:2], 2)
    owners, index = places_of(q, offsets)
    first = padding[owners]
    if not chunk:
        return torch.stack([first, torch.full_like(first, _PAST_ALL_KEYS)], -1)
    position = (kv_lens - lengths_of(q, offsets))[owners] + index
    start = position - (position - first) % chunk
    return torch.stack([start.maximum(first), start + chunk], -1)
