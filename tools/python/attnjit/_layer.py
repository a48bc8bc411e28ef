"""The part of `attention` that every call needs: allocate, schedule and run.

Only calls on a device's default stream keep memory for later ones. That stream puts all uses in order, and no CUDA
graph is captured or warmed up on it.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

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
_NOTHING = (None, None, None)


class Layer:
    """Kernels, and how to launch them on the tensors `names`, with any number of requests, queries and keys."""

    def __init__(self, kernels: Dispatch, names: tuple[str, ...], where: device, out_dtype: dtype) -> None:
        spec = kernels.spec.to_dict()
        self.kernels = kernels
        self._torch = _torch.loaded()
        self._batch_names = tuple(name for name in _BATCH_NAMES if name in names)
        self._run_names = tuple(name for name in names if name not in _BATCH_NAMES)
        self._has_q_lengths = "q_indptr" in names or "q_lens" in names
        self._has_kv_lengths = any(name in names for name in _KEY_FORMS)
        self._device = where
        self._out_dtype = out_dtype
        self._out_channels = spec["v_head_dim"]
        self._key_sizes = (spec["kv_heads"], spec["head_dim"], spec["v_head_dim"], spec["page_size"])

    def attend(self, tensors: Mapping[str, Any], with_lse: bool) -> tuple[Tensor, Tensor | None]:
        torch, kernels, q = self._torch, self.kernels, tensors["q"]
        stream = _torch.stream_handle(None, kernels._gpu)
        q_shape, k_shape = q.shape, tensors["k"].shape
        if q_shape[-1] == self._out_channels:  # This is the quickest way to allocate.
            out = torch.empty_like(q, dtype=self._out_dtype, memory_format=torch.contiguous_format)
        else:
            out = q.new_empty(*q_shape[:-1], self._out_channels, dtype=self._out_dtype)
        args = {name: tensors[name] for name in self._run_names}
        args["out"] = out
        if with_lse:
            args["lse"] = q.new_empty(q_shape[:-1], dtype=torch.float32)

        may_keep, shapes = not stream, (self, q_shape, k_shape)
        workspace, last_shapes, step = _last.pop(self._device, _NOTHING) if may_keep else _NOTHING
        if step is None or last_shapes != shapes:
            batch, capacity = self._batch(tensors, q_shape, k_shape, may_keep)
            size = kernels._native.workspace_bytes(capacity)
            if workspace is None or workspace.numel() < size:
                workspace = q.new_empty(size, dtype=torch.uint8)
                may_keep = may_keep and size <= _MOST_KEPT_BYTES
            step = kernels._native.schedule(batch, capacity, workspace, stream, True)
        kernels._native.run(step, args, True, False, stream)
        if may_keep:
            _last[self._device] = (workspace, None, None) if self._batch_names else (workspace, shapes, step)
        return out, args.get("lse")

    def _batch(
        self, tensors: Mapping[str, Any], q_shape: Size, k_shape: Size, may_keep: bool
    ) -> tuple[dict[str, Tensor], tuple[int | None, ...]]:
        """The batch and its capacity. Requests that come with no lengths use all their rows."""
        batch = {name: tensors[name] for name in self._batch_names}
        lengths = _lengths.kept if may_keep else _lengths.fresh
        is_padded, max_q_len = len(q_shape) == 4, q_shape[-3]
        if self._has_q_lengths:
            requests = batch["q_lens"].numel() if "q_lens" in batch else batch["q_indptr"].numel() - 1
        elif is_padded:
            requests, batch["q_lens"] = q_shape[0], lengths(self._device, q_shape[0], max_q_len)
        else:
            requests, batch["q_indptr"] = 1, lengths(self._device, None, max_q_len)

        if not self._has_kv_lengths:
            if len(k_shape) == 3:
                batch["kv_indptr"] = lengths(self._device, None, k_shape[0])
            elif k_shape[0] == requests or "cache_rows" in batch:
                batch["kv_lens"] = lengths(self._device, requests, k_shape[1])
            else:
                raise ArgumentError(f"k has shape {list(k_shape)}; expected {requests} rows, one for each request")

        table = batch.get("page_table", batch.get("page_indices"))
        slots = k_shape[-3] * (k_shape[0] if len(k_shape) == 4 else 1)
        room = prefill_keys(max_q_len, slots, *self._key_sizes, 0 if table is None else table.numel())
        return batch, (requests, max_q_len * (q_shape[0] if is_padded else 1), max_q_len or 1, None, None, room)
