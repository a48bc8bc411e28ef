"""The cache write of `flash_attn_with_kvcache`. Tokens are ragged if they have offsets, and otherwise padded."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import _adapt, _functional, _lengths
from ._flash import add_given


class Cache(NamedTuple):
    keys: dict[str, Tensor]  # The part of a `Batch` that says where they are. It counts the new tokens.
    k: Tensor
    v: Tensor
    k_scale: Tensor | None
    v_scale: Tensor | None


class NewTokens(NamedTuple):
    k: Tensor
    v: Tensor
    offsets: Tensor | None


class Rope(NamedTuple):
    cos: Tensor
    sin: Tensor
    is_interleaved: bool
    starts: Tensor | None  # The position of each request's first new token, unless that is its index in the cache.


def lengths_of(x: Tensor, offsets: Tensor | None) -> Tensor | int:
    return x.shape[1] if offsets is None else offsets.diff()


def places_of(x: Tensor, offsets: Tensor | None) -> tuple[Any, Tensor]:
    """For each token: what picks its request's element of a `[requests]` tensor, and its index in that request."""
    tokens = torch.arange(x.shape[-3], dtype=torch.int32, device=x.device)
    if offsets is None:
        return (slice(None), None), tokens
    owners = torch.searchsorted(offsets[1:-1], tokens, right=True)
    return owners, tokens - offsets[owners]


def write(cache: Cache, new: NewTokens, rope: dict[str, Any] | None = None, **rotated: Tensor) -> None:
    if new.offsets is None:
        batch = {**cache.keys, "q_lens": _lengths.of_all_rows(new.k)}
    else:
        batch = {**cache.keys, "q_indptr": new.offsets}
    given = {"k": new.k, "v": new.v, "k_cache": cache.k, "v_cache": cache.v, **rotated}
    if new.k.dtype != cache.k.dtype:
        add_given(given, k_scale=cache.k_scale, v_scale=cache.v_scale)
    if new.k.shape[-1] % 8 == new.v.shape[-1] % 8 == 0:
        _functional.append(batch, rope or {}, **given)
        return
    heads = [name for name in given if name in ("q", "k", "v", "q_out", "k_cache", "v_cache")]
    wider = {name: _adapt.with_whole_steps(given[name]) for name in heads}
    _functional.append(batch, rope or {}, **{**given, **wider})
    for name in heads:
        if name not in ("q", "k", "v"):
            given[name].copy_(wider[name][..., : given[name].shape[-1]])


def write_rotated(
    cache: Cache, new: NewTokens, rope: Rope, q: Tensor, q_offsets: Tensor | None, q_advances: bool
) -> Tensor:
    """Returns Q rotated. Unless it advances, all of a request's queries have the position of the first."""
    keys = {"dim": 2 * rope.cos.shape[-1], "pairing": "interleaved" if rope.is_interleaved else "half"}
    cos, sin = [(x if x.dtype.itemsize in (2, 4) else x.float()).contiguous() for x in (rope.cos, rope.sin)]
    out, angles = q.new_empty(q.shape), {"rope_cos": cos, "rope_sin": sin}
    if rope.starts is not None:
        angles["positions"] = _positions(rope.starts, new.k, new.offsets, advances=True)
    same_tokens = q_offsets is new.offsets and q.shape[:-2] == new.k.shape[:-2]
    if same_tokens and (q_advances or (q_offsets is None and q.shape[1] == 1)):
        write(cache, new, keys, q=q, q_out=out, **angles)
        return out

    write(cache, new, keys, **angles)
    starts = cache.keys["kv_lens"] - lengths_of(new.k, new.offsets) if rope.starts is None else rope.starts
    angles["positions"] = _positions(starts, q, q_offsets, q_advances)
    # Requests that have no keys store nothing, so only Q comes of a second write.
    empty = Cache({**cache.keys, "kv_lens": cache.keys["kv_lens"] * 0}, cache.k, cache.v, cache.k_scale, cache.v_scale)
    k, v = [x.new_empty(*q.shape[:-2], *x.shape[-2:]) for x in (new.k, new.v)]
    write(empty, NewTokens(k, v, q_offsets), keys, q=q, q_out=out, **angles)
    return out


def _positions(starts: Tensor, x: Tensor, offsets: Tensor | None, advances: bool) -> Tensor:
    owners, index = places_of(x, offsets)
    return starts[owners] + (index if advances else index * 0)
