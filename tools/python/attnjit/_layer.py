"""The part of `attention` that every call needs: allocate, schedule and run.

Calls on a device's default stream keep memory for later ones. That stream puts all uses in order, and no CUDA graph is
captured or warmed up on it. The calls of one capture on one stream share memory too, but only among themselves.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _core, _fields, _lengths, _torch
from ._capacity import prefill_keys
from ._dispatch import Dispatch
from ._errors import ArgumentError

if TYPE_CHECKING:
    from torch import Size, Tensor, device, dtype

_BATCH_NAMES = _fields.names("Batch")
_KEY_FORMS = ("kv_lens", "kv_indptr", "page_table", "page_indptr")
_MOST_KEPT_BYTES = 48 * 2**20

# Each device's last workspace. If shapes alone made its schedule, the layer with those shapes and that schedule too.
# A call takes the entry out while it launches, so that no other thread's kernels come between its own.
_last: dict[device, tuple[Tensor, object, _core.Step | None]] = {}
_last_captured: dict[device, tuple[Tensor, object, _core.Step | None]] = {}  # There the shapes name the capture too.
_NOTHING = (None, None, None)


class Launch(NamedTuple):
    """The options of a call that choose no kernel. The first three are those of a `Capacity`, with 0 for None."""

    max_q_len: int = 0
    max_sms: int = 0
    splits: int = 0
    heads_first: int = 0  # Whether `out` lies in memory as `[batch, heads, tokens, channels]`.


def new_out(q: Tensor, channels: int, out_dtype: dtype, launch: Launch) -> Tensor:
    if launch.heads_first:
        batch, tokens, heads, _ = q.shape
        strides = (heads * tokens * channels, channels, tokens * channels, 1)
        return q.new_empty_strided((batch, tokens, heads, channels), strides, dtype=out_dtype)
    return q.new_empty(*q.shape[:-1], channels, dtype=out_dtype)


def add_lengths(batch: dict[str, Tensor], q_shape: Size, k_shape: Size, where: device, may_keep: bool) -> int:
    """Requests that come with no lengths use all their rows. Returns the number of requests."""
    lengths = _lengths.kept if may_keep else _lengths.fresh
    if "q_lens" in batch or "q_indptr" in batch:
        requests: int = batch["q_lens"].numel() if "q_lens" in batch else batch["q_indptr"].numel() - 1
    elif len(q_shape) == 4:
        requests, batch["q_lens"] = q_shape[0], lengths(where, q_shape[0], q_shape[1])
    else:
        requests, batch["q_indptr"] = 1, lengths(where, None, q_shape[0])

    if batch.keys().isdisjoint(_KEY_FORMS):
        if len(k_shape) == 3:
            batch["kv_indptr"] = lengths(where, None, k_shape[0])
        elif k_shape[0] == requests or "cache_rows" in batch:
            batch["kv_lens"] = lengths(where, requests, k_shape[1])
        else:
            raise ArgumentError(f"k has shape {list(k_shape)}; expected {requests} rows, one for each request")
    return requests


class Layer:
    """Kernels, and how to launch them on the tensors `names`, with any number of requests, queries and keys."""

    def __init__(self, kernels: Dispatch, names: tuple[str, ...], where: device, out_dtype: dtype) -> None:
        spec = kernels.spec.to_dict()
        self.kernels = kernels
        self._torch = _torch.loaded()
        self._batch_names = tuple(name for name in _BATCH_NAMES if name in names)
        self._run_names = tuple(name for name in names if name not in _BATCH_NAMES)
        self._device = where
        self._out_dtype = out_dtype
        self._out_channels = spec["v_head_dim"]
        self._key_sizes = (spec["kv_heads"], spec["head_dim"], spec["v_head_dim"], spec["page_size"])

    def attend(self, tensors: Mapping[str, Any], with_lse: bool, launch: Launch) -> tuple[Tensor, Tensor | None]:
        torch, kernels, q = self._torch, self.kernels, tensors["q"]
        stream = _torch.stream_handle(None, kernels._gpu)
        q_shape, k_shape = q.shape, tensors["k"].shape
        if q_shape[-1] == self._out_channels and not launch.heads_first:  # This is the quickest way to allocate.
            out = torch.empty_like(q, dtype=self._out_dtype, memory_format=torch.contiguous_format)
        else:
            out = new_out(q, self._out_channels, self._out_dtype, launch)
        args = {name: tensors[name] for name in self._run_names}
        args["out"] = out
        if with_lse:
            args["lse"] = q.new_empty(q_shape[:-1], dtype=torch.float32)

        capture = self._shared_capture(stream) if stream else None
        may_keep, kept = not stream or capture is not None, _last_captured if stream else _last
        shapes = (self, q_shape, k_shape, launch, stream, capture)
        workspace, last_shapes, step = kept.pop(self._device, _NOTHING) if may_keep else _NOTHING
        if step is None or last_shapes != shapes:
            batch, capacity = self._batch(tensors, q_shape, k_shape, launch, not stream)
            size = kernels._native.workspace_bytes(capacity)
            if stream or workspace is None or workspace.numel() < size:
                workspace = q.new_empty(size, dtype=torch.uint8)
                may_keep = may_keep and size <= _MOST_KEPT_BYTES
            step = kernels._native.schedule(batch, capacity, workspace, stream, True)
        kernels._native.run(step, args, True, False, stream)
        if may_keep:
            kept[self._device] = (workspace, None, None) if self._batch_names else (workspace, shapes, step)
        return out, args.get("lse")

    def _shared_capture(self, stream: int) -> int | None:
        """The capture whose later calls may use this one's schedule."""
        return None if self._batch_names or _torch.has_graph_trees() else self.kernels._native.capture_id(stream)

    def _batch(
        self, tensors: Mapping[str, Any], q_shape: Size, k_shape: Size, launch: Launch, may_keep: bool
    ) -> tuple[dict[str, Tensor], tuple[int | None, ...]]:
        """The batch and its capacity."""
        batch = {name: tensors[name] for name in self._batch_names}
        requests = add_lengths(batch, q_shape, k_shape, self._device, may_keep)
        tokens = q_shape[-3] * (q_shape[0] if len(q_shape) == 4 else 1)
        max_q_len = min(q_shape[-3], launch.max_q_len or tokens)
        table = batch.get("page_table", batch.get("page_indices"))
        slots = k_shape[-3] * (k_shape[0] if len(k_shape) == 4 else 1)
        room = prefill_keys(max_q_len, slots, *self._key_sizes, 0 if table is None else table.numel())
        return batch, (requests, tokens, max_q_len or 1, launch.max_sms or None, launch.splits or None, room)
