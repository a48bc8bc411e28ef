"""The lengths of requests that use all their rows, as the tensors that a batch needs.

Filling a tensor takes a launch, so a few are kept, as rows of tables that also hold the next lengths.
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

from . import _torch

if TYPE_CHECKING:
    from torch import Tensor, device

_KEPT = 16
_TABLE_ENTRIES = 16384  # 64 KiB, unless one row is longer.


def fresh(where: device, requests: int | None, length: int) -> Tensor:
    """`length` for each request. With `requests` None, the two offsets of a single ragged request."""
    torch = _torch.loaded()
    if requests is None:
        return torch.arange(2, dtype=torch.int32, device=where) * length
    return torch.full((requests,), length, dtype=torch.int32, device=where)


def of_all_rows(x: Tensor) -> Tensor:
    """The lengths of a padded `[requests, tokens, ...]`, for use on the current stream."""
    is_fresh = _torch.needs_operator([x]) or _torch.stream_handle(None, x.device.index)
    return (fresh if is_fresh else kept)(x.device, x.shape[0], x.shape[1])


@functools.lru_cache(_KEPT)
def kept(where: device, requests: int | None, length: int) -> Tensor:
    """The same as `fresh`, for the default stream only. Nothing may write to it."""
    rows = _TABLE_ENTRIES // (requests or 2)
    if rows <= 1:
        return fresh(where, requests, length)
    return _table(where, requests, length - length % rows, rows)[length % rows]


@functools.lru_cache(_KEPT)
def _table(where: device, requests: int | None, first: int, rows: int) -> Tensor:
    torch = _torch.loaded()
    lengths = torch.arange(first, first + rows, dtype=torch.int32, device=where)[:, None]
    return lengths * fresh(where, None, 1) if requests is None else lengths.expand(rows, requests).contiguous()
