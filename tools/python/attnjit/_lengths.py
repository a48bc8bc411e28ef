"""The lengths of requests that use all their rows, as the tensors that a batch needs.

Filling a tensor takes a launch, so a few are kept, as rows of tables that also hold the next lengths. They are never
written again. Each serves only the stream that filled it, which makes it safe to read at once and to drop at any time.
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

from . import _torch

if TYPE_CHECKING:
    from torch import Tensor, device

_KEPT = 16
_TABLE_ENTRIES = 16384  # With the tables that kept rows hold on to, that makes 2 MiB at most.


def fresh(where: device, requests: int | None, length: int) -> Tensor:
    """`length` for each request. With `requests` None, the two offsets of a single ragged request."""
    torch = _torch.loaded()
    if requests is None:
        return torch.arange(2, dtype=torch.int32, device=where) * length
    return torch.full((requests,), length, dtype=torch.int32, device=where)


def kept(where: device, stream: int | None, requests: int | None, length: int) -> Tensor:
    """The same as `fresh`. `stream` is the current one. No CUDA graph may use the result, which it would outlive."""
    fits = requests is None or 0 < requests <= _TABLE_ENTRIES
    return _row(where, stream, requests, length) if fits else fresh(where, requests, length)


@functools.lru_cache(_KEPT)
def _row(where: device, stream: int | None, requests: int | None, length: int) -> Tensor:
    rows = _TABLE_ENTRIES // (requests or 2)
    return _table(where, stream, requests, length - length % rows, rows)[length % rows]


@functools.lru_cache(_KEPT)
def _table(where: device, stream: int | None, requests: int | None, first: int, rows: int) -> Tensor:
    torch = _torch.loaded()
    lengths = torch.arange(first, first + rows, dtype=torch.int32, device=where)[:, None]
    return lengths * fresh(where, None, 1) if requests is None else lengths.expand(rows, requests).contiguous()
