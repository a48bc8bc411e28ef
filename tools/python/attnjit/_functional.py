"""One-call attention and merge on torch tensors. They work out the spec, keep its kernels, and allocate the rest."""

from __future__ import annotations

import functools
import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, overload

from . import _adapt, _torch
from ._arguments import AttentionArgs, Batch, Capacity
from ._dispatch import Dispatch, flatten_parts, prefixed
from ._errors import ArgumentError
from ._planner import Planner, emulated_archs
from ._spec import Spec, plain

if TYPE_CHECKING:
    from torch import Tensor

_BATCH_NAMES = tuple(Batch.__annotations__)
_TENSOR_NAMES = (*_BATCH_NAMES, *(name for name in AttentionArgs.__annotations__ if name not in ("out", "lse")))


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
        known["tensors"] = dict(known["tensors"])
    spec = Spec({**known, **given})
    return (Planner(place) if isinstance(place, int) else Planner("emulator", arch=place)).load(spec, operation)


def encode_options(options: Mapping[str, Any]) -> str:
    return json.dumps(options, default=plain)


def _v_head_dim(options: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> int:
    if "v" in tensors:
        return tensors["v"].shape[-1] * (2 if "v_block_scales" in tensors else 1)  # type: ignore[no-any-return]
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
        (name.removeprefix("tensors."), "uint8" if tensor.dtype == _torch.loaded().bool else tensor.dtype)
        for name, tensor in tensors.items()
        if name.startswith("tensors.")
    )
    return (
        ("heads", q.shape[-2]),
        ("kv_heads", k.shape[-2]),
        ("head_dim", q.shape[-1] + (tensors["q_rope"].shape[-1] if "q_rope" in tensors else 0)),
        ("v_head_dim", _v_head_dim(options, tensors)),
        ("dtype", q.dtype),
        ("kv_dtype", "nvfp4" if "k_block_scales" in tensors else k.dtype),
        ("page_size", k.shape[1] if "page_table" in tensors or "page_indptr" in tensors else 0),
        ("sinks", "sinks" in tensors),
        ("shared_kv", "v" not in tensors),
        ("tensors", hooks),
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
    """The work of `attention`, on real tensors."""
    torch, keys = _torch.loaded(), _adapt.spec_keys(json.loads(options))
    channels = _v_head_dim(keys, tensors)
    _adapt.pad_channels(keys, tensors)
    tensors = {name: _adapt.for_kernels(name, tensors) for name in tensors}
    q = tensors["q"]
    kernels = _load(_place("q", q), "attention", json.dumps(keys), _infer_spec(keys, tensors))
    out, lse = allocate_outputs(keys, tensors)
    batch = {name: tensors.pop(name) for name in _BATCH_NAMES if name in tensors}
    capacity = Capacity(_complete_batch(batch, q, tensors["k"]), q.shape[:-2].numel(), max(q.shape[-3], 1))

    workspace = q.new_empty(kernels.workspace_bytes(capacity), dtype=torch.uint8)
    stream = _torch.stream_handle(None, kernels._gpu)
    step = kernels._native.schedule(batch, capacity, workspace, stream, True)
    kernels._native.run(step, {**tensors, "out": out, "lse": lse}, True, stream)
    return _first_channels(out, channels), lse


def _first_channels(out: Tensor, channels: int) -> Tensor:
    return (
        out if out.shape[-1] == channels else out[..., :channels].clone(memory_format=_torch.loaded().contiguous_format)
    )


def split_arguments(q: Tensor, k: Tensor, v: Tensor | None, given: dict[str, Any]) -> tuple[str, dict[str, Tensor]]:
    """The spec's keys as JSON, and all tensors by name."""
    torch = _torch.loaded()
    tensors = {"q": q, "k": k, "v": v, **prefixed("tensors", given.pop("tensors", None))}
    tensors.update({name: given.pop(name) for name in _TENSOR_NAMES if name in given})
    if torch is not None and isinstance(q, torch.Tensor):
        tensors = {name: _adapt.as_tensor(name, value, tensors) for name, value in tensors.items()}
    tensors = {name: tensor for name, tensor in tensors.items() if tensor is not None or name in ("q", "k")}
    for name, tensor in tensors.items():
        if torch is None or not isinstance(tensor, torch.Tensor):
            raise TypeError(f"{name} is a {type(tensor).__name__}; expected a torch tensor (a Dispatch takes others)")
        if name in ("q", "k", "v") and tensor.ndim not in (3, 4):
            raise ArgumentError(f"{name} has shape {list(tensor.shape)}; expected [batch,] tokens, heads, channels")
    tensors.update({name: _adapt.autocast(tensors[name]) for name in ("q", "q_rope", "k", "v") if name in tensors})

    rules = {name: given.pop(name) for name in ("causal", "window") if name in given}
    if rules and given.get("mask") is not None:
        raise ArgumentError("mask was given beside causal or window; put those in the mask, or leave it out")
    options = {**given, "mask": rules} if rules else given
    if _torch.is_tracing():
        from . import _operators

        return _operators.encode_options(options), tensors
    return encode_options(options), tensors


@overload
def attention(
    q: Tensor, k: Tensor, v: Tensor | None = None, *, return_lse: Literal[False] = False, **options: Any
) -> Tensor: ...
@overload
def attention(
    q: Tensor, k: Tensor, v: Tensor | None = None, *, return_lse: Literal[True], **options: Any
) -> tuple[Tensor, Tensor]: ...
def attention(
    q: Tensor, k: Tensor, v: Tensor | None = None, *, return_lse: bool = False, **options: Any
) -> Tensor | tuple[Tensor, Tensor]:
    """Attention on `[batch, tokens, heads, channels]` or `[tokens, heads, channels]`, causal unless told otherwise.

    `options` are spec keys (`mask`, `scale`, `softcap`, ...), `causal` and `window` as short forms of `mask`, the
    tensors of a `Batch` and of `Dispatch.run` (`kv_lens`, `page_table`, `sinks`, ...), and `tensors` for the hooks.
    """
    keys, tensors = split_arguments(q, k, v, options)
    _torch.refuse_gradients(tensors.items())
    if _torch.needs_operator(tensors.values()):
        from . import _operators

        out, lse = _operators.attend(keys, tensors)
    else:
        out, lse = attend(keys, tensors)
    return (out, lse) if return_lse else out


def join(parts: Sequence[tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
    """The work of `merge`, on real tensors."""
    channels = parts[0][0].shape[-1]
    if all(out.shape == parts[0][0].shape for out, _ in parts):
        parts = [(_adapt.aligned_rows(_adapt.with_whole_steps(out)), lse.float()) for out, lse in parts]
    first, first_lse = parts[0]
    layer = (("heads", first.shape[-2]), ("head_dim", first.shape[-1]), ("dtype", first.dtype))
    out, lse = first.new_empty(first.shape), first_lse.new_empty(first_lse.shape)
    _load(_place("parts[0]", first), "merge", "{}", layer).merge(parts, out=out, lse=lse)
    return _first_channels(out, channels), lse


def merge(parts: Sequence[tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
    """Joins the (out, lse) pairs of the same queries over different keys into one such pair."""
    if not parts or parts[0][0].ndim not in (3, 4):
        raise ArgumentError("parts is empty or malformed; expected (out, lse) pairs as `attention` returns them")
    tensors = flatten_parts(parts)
    _torch.refuse_gradients(tensors.items())
    if not _torch.needs_operator(tensors.values()):
        return join(parts)
    from . import _operators

    out, lse = _operators.merge([part[0] for part in parts], [part[1] for part in parts])
    return out, lse
