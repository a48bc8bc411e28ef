"""The work of `attention` and `merge` on real tensors: find the spec, keep its kernels, and allocate the rest."""

from __future__ import annotations

import functools
import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from . import _adapt, _fields, _torch
from ._arguments import Capacity
from ._dispatch import Dispatch
from ._errors import ArgumentError
from ._flat import unprefixed
from ._planner import Planner, emulated_archs
from ._spec import Spec

if TYPE_CHECKING:
    from torch import Tensor

_BATCH_NAMES = _fields.names("Batch")


def _place(name: str, tensor: Tensor) -> int | str:
    """A GPU's number, or the target to emulate."""
    if tensor.is_cuda:
        return int(tensor.get_device())
    if not emulated_archs:
        raise ArgumentError(f"{name} is on {tensor.device}; expected a GPU, or the CPU inside `attnjit.emulated()`")
    return emulated_archs[-1]


@functools.cache
def _load(place: int | str, operation: str, options: str, inferred: tuple[tuple[str, Any], ...]) -> Dispatch:
    """Nothing is ever dropped, since a captured graph may use it."""
    given, known = json.loads(options), dict(inferred)
    if "tensors" in known:
        known["tensors"] = {name: {"dtype": dtype, "rank": rank} for name, dtype, rank in known["tensors"]}
        known["scalars"] = dict(known["scalars"])
    spec = Spec({**known, **given})
    return (Planner(place) if isinstance(place, int) else Planner("emulator", arch=place)).load(spec, operation)


def _is_nvfp4(options: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> bool:
    return "k_block_scales" in tensors and options.get("kv_scales") is None


def _v_head_dim(options: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> int:
    if "v" in tensors:
        return tensors["v"].shape[-1] * (2 if _is_nvfp4(options, tensors) else 1)  # type: ignore[no-any-return]
    return options.get("v_head_dim") or tensors["q"].shape[-1]  # type: ignore[no-any-return]


def allocate_outputs(options: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
    torch, q = _torch.loaded(), tensors["q"]
    dtype = q.dtype if q.element_size() == 2 else torch.bfloat16
    if options.get("out_dtype"):
        named = Spec(heads=1, head_dim=8, out_dtype=options["out_dtype"]).out_dtype
        dtype = torch.float16 if named == "f16" else torch.bfloat16
    rows = q.shape[:-1]
    return q.new_empty((*rows, _v_head_dim(options, tensors)), dtype=dtype), q.new_empty(rows, dtype=torch.float32)


def _infer_spec(options: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> tuple[tuple[str, Any], ...]:
    q, k = tensors["q"], tensors["k"]
    hooks = tuple(
        (
            name,
            "uint8" if tensor.dtype == _torch.loaded().bool else tensor.dtype,
            _adapt.hook_rank(name, options, tensor),
        )
        for name, tensor in unprefixed("tensors", tensors).items()
    )
    scalars = tuple(
        (name, "f32" if x.is_floating_point() else "int32") for name, x in unprefixed("scalars", tensors).items()
    )
    return (
        ("heads", q.shape[-2]),
        ("kv_heads", k.shape[-2]),
        ("head_dim", q.shape[-1] + (tensors["q_rope"].shape[-1] if "q_rope" in tensors else 0)),
        ("v_head_dim", _v_head_dim(options, tensors)),
        ("dtype", q.dtype),
        ("kv_dtype", "nvfp4" if _is_nvfp4(options, tensors) else k.dtype),
        ("page_size", k.shape[1] if "page_table" in tensors or "page_indptr" in tensors else 0),
        ("sinks", "sinks" in tensors),
        ("shared_kv", "v" not in tensors),
        ("bias", tensors["bias"].dtype if "bias" in tensors else None),
        ("tensors", hooks),
        ("scalars", scalars),
    )


def _complete_batch(batch: dict[str, Any], q: Tensor, k: Tensor) -> int:
    """Fills in the lengths of requests that use all their rows, and returns how many requests there are."""
    torch = _torch.loaded()

    def lengths(requests: int, length: int) -> Tensor:
        return torch.full((requests,), length, dtype=torch.int32, device=q.device)

    def span(length: int) -> Tensor:
        return torch.arange(2, dtype=torch.int32, device=q.device) * length

    if "q_indptr" not in batch and "q_lens" not in batch:
        batch.update({"q_lens": lengths(*q.shape[:2])} if q.ndim == 4 else {"q_indptr": span(q.shape[0])})
    requests = batch["q_lens"].numel() if "q_lens" in batch else batch["q_indptr"].numel() - 1
    if batch.keys().isdisjoint(("kv_lens", "kv_indptr", "page_table", "page_indptr")):
        if k.ndim == 4 and "cache_rows" not in batch and k.shape[0] != requests:
            raise ArgumentError(f"k has shape {list(k.shape)}; expected {requests} rows, one for each request")
        batch.update({"kv_lens": lengths(requests, k.shape[1])} if k.ndim == 4 else {"kv_indptr": span(k.shape[0])})
    return int(requests)


def attend(options: str, tensors: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
    torch, keys = _torch.loaded(), _adapt.spec_keys(json.loads(options))
    channels = _v_head_dim(keys, tensors)
    _adapt.follow_tensors(keys, tensors)
    _adapt.pad_channels(keys, tensors)
    tensors = {name: _adapt.for_kernels(name, tensors, keys) for name in tensors}
    q = tensors["q"]
    kernels = _load(_place("q", q), "attention", json.dumps(keys), _infer_spec(keys, tensors))
    out, lse = allocate_outputs(keys, tensors)
    batch = {name: tensors.pop(name) for name in _BATCH_NAMES if name in tensors}
    capacity = Capacity(_complete_batch(batch, q, tensors["k"]), q.shape[:-2].numel(), max(q.shape[-3], 1))

    workspace = q.new_empty(kernels.workspace_bytes(capacity), dtype=torch.uint8)
    stream = _torch.stream_handle(None, kernels._gpu)
    step = kernels._native.schedule(batch, capacity, workspace, stream, True)
    kernels._native.run(step, {**tensors, "out": out, "lse": lse}, True, False, stream)
    return _first_channels(out, channels), lse


def append(batch: Any, k: Tensor, v: Tensor, k_cache: Tensor, v_cache: Tensor) -> None:
    """Writes K and V as they are to a paged cache."""
    _, page_size, heads, head_dim = k_cache.shape
    layer = {"heads": heads, "head_dim": head_dim, "v_head_dim": v.shape[-1], "dtype": k.dtype, "page_size": page_size}
    writer = _load(_place("k", k), "append", "{}", tuple(layer.items()))
    writer.append(batch, k=_adapt.aligned_rows(k), v=_adapt.aligned_rows(v), k_cache=k_cache, v_cache=v_cache)


def _first_channels(out: Tensor, channels: int) -> Tensor:
    return (
        out if out.shape[-1] == channels else out[..., :channels].clone(memory_format=_torch.loaded().contiguous_format)
    )


def join(parts: Sequence[tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
    channels = parts[0][0].shape[-1]
    if all(out.shape == parts[0][0].shape for out, _ in parts):
        parts = [(_adapt.aligned_rows(_adapt.with_whole_steps(out)), lse.float()) for out, lse in parts]
    first, first_lse = parts[0]
    layer = (("heads", first.shape[-2]), ("head_dim", first.shape[-1]), ("dtype", first.dtype))
    out, lse = first.new_empty(first.shape), first_lse.new_empty(first_lse.shape)
    _load(_place("parts[0]", first), "merge", "{}", layer).merge(parts, out=out, lse=lse)
    return _first_channels(out, channels), lse
