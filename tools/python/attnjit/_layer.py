"""The part of `attention` that every call needs: allocate, schedule and run."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from . import _fields, _lengths, _torch
from ._capacity import prefill_keys
from ._dispatch import Dispatch
from ._errors import ArgumentError

if TYPE_CHECKING:
    from torch import Tensor, device, dtype

_BATCH_NAMES = _fields.names("Batch")
_KEY_FORMS = ("kv_lens", "kv_indptr", "page_table", "page_indptr")


class Layer:
    """Kernels, and how to launch them on the tensors `names`, with any number of requests, queries and keys."""

    def __init__(self, kernels: Dispatch, names: tuple[str, ...], where: device, out_dtype: dtype) -> None:
        spec = kernels.spec.to_dict()
        self.kernels = kernels
        self._batch_names = tuple(name for name in _BATCH_NAMES if name in names)
        self._run_names = tuple(name for name in names if name not in _BATCH_NAMES)
        self._has_q_lengths = "q_indptr" in names or "q_lens" in names
        self._has_kv_lengths = any(name in names for name in _KEY_FORMS)
        self._device = where
        self._out_dtype = out_dtype
        self._out_channels = spec["v_head_dim"]
        self._key_sizes = (spec["kv_heads"], spec["head_dim"], spec["v_head_dim"], spec["page_size"])

    def attend(self, tensors: Mapping[str, Any], with_lse: bool, may_keep: bool) -> tuple[Tensor, Tensor | None]:
        """`may_keep` says whether memory that is allocated now may outlive the call."""
        torch, native, q = _torch.loaded(), self.kernels._native, tensors["q"]
        stream = _torch.stream_handle(None, self.kernels._gpu)
        rows, k_shape = q.shape[:-1], tensors["k"].shape
        out = q.new_empty(*rows, self._out_channels, dtype=self._out_dtype)
        lse = q.new_empty(rows, dtype=torch.float32) if with_lse else None
        batch = {name: tensors[name] for name in self._batch_names}
        requests = self._complete(batch, rows, k_shape, stream, may_keep)

        max_q_len, room = rows[-2] or 1, None
        if max_q_len > 1:
            table = batch.get("page_table", batch.get("page_indices"))
            entries = 0 if table is None else table.numel()
            room = prefill_keys(max_q_len, k_shape[:-2].numel(), *self._key_sizes, entries)
        capacity = (requests, rows[:-1].numel(), max_q_len, None, None, room)
        workspace = q.new_empty(native.workspace_bytes(capacity), dtype=torch.uint8)
        args = {name: tensors[name] for name in self._run_names}
        args["out"], args["lse"] = out, lse
        native.attend(batch, capacity, workspace, args, stream)
        return out, lse

    def _complete(self, batch: dict[str, Tensor], rows: Any, k_shape: Any, stream: int | None, may_keep: bool) -> int:
        """Fills in the lengths of requests that use all their rows, and returns how many requests there are."""
        whole = []
        if self._has_q_lengths:
            requests = batch["q_lens"].numel() if "q_lens" in batch else batch["q_indptr"].numel() - 1
        elif len(rows) == 3:
            requests = rows[0]
            whole.append(("q_lens", requests, rows[1]))
        else:
            requests = 1
            whole.append(("q_indptr", None, rows[0]))
        if not self._has_kv_lengths:
            if len(k_shape) == 4 and "cache_rows" not in batch and k_shape[0] != requests:
                raise ArgumentError(f"k has shape {list(k_shape)}; expected {requests} rows, one for each request")
            whole.append(("kv_lens", requests, k_shape[1]) if len(k_shape) == 4 else ("kv_indptr", None, k_shape[0]))

        keep = whole and may_keep and not self.kernels._native.is_capturing(stream)
        for name, count, length in whole:
            batch[name] = (
                _lengths.kept(self._device, stream, count, length)
                if keep
                else _lengths.fresh(self._device, count, length)
            )
        return int(requests)
