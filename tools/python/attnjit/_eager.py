"""The work of `attention` and `merge` on real tensors: find the spec, keep its kernels, and allocate the rest."""

from __future__ import annotations

import functools
import json
from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from . import _adapt, _memo, _torch
from ._dispatch import Dispatch
from ._errors import ArgumentError
from ._flat import unprefixed
from ._layer import Launch, Layer, new_out
from ._planner import Planner, emulated_archs
from ._spec import Spec, encode_options

if TYPE_CHECKING:
    from torch import Tensor

_layer = functools.cache(Layer)


def place_of(name: str, tensor: Tensor) -> int | str:
    """A GPU's number, or the target to emulate."""
    if tensor.is_cuda:
        return int(tensor.get_device())
    if not emulated_archs:
        raise ArgumentError(f"{name} is on {tensor.device}; expected a GPU, or the CPU inside `attnjit.emulated()`")
    return emulated_archs[-1]


def spec_of(options: str, inferred: tuple[tuple[str, Any], ...]) -> Spec:
    given, known = json.loads(options), dict(inferred)
    if "tensors" in known:
        known["tensors"] = {name: {"dtype": dtype, "rank": rank} for name, dtype, rank in known["tensors"]}
        known["scalars"] = dict(known["scalars"])
    return Spec({**known, **given})


@functools.cache
def _load(place: int | str, operation: str, options: str, inferred: tuple[tuple[str, Any], ...]) -> Dispatch:
    """Nothing is ever dropped, since a captured graph may use it."""
    spec = spec_of(options, inferred)
    return (Planner(place) if isinstance(place, int) else Planner("emulator", arch=place)).load(spec, operation)


def _is_nvfp4(options: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> bool:
    return "k_block_scales" in tensors and options.get("kv_scales") is None


def _v_head_dim(options: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> int:
    if "v" in tensors:
        return tensors["v"].shape[-1] * (2 if _is_nvfp4(options, tensors) else 1)  # type: ignore[no-any-return]
    return options.get("v_head_dim") or tensors["q"].shape[-1]  # type: ignore[no-any-return]


def _out_dtype(options: Mapping[str, Any], q: Tensor) -> Any:
    torch = _torch.loaded()
    if not options.get("out_dtype"):
        return q.dtype if q.element_size() == 2 else torch.bfloat16
    named = Spec(heads=1, head_dim=8, out_dtype=options["out_dtype"]).out_dtype
    return torch.float16 if named == "f16" else torch.bfloat16


def allocate_outputs(
    options: Mapping[str, Any], tensors: Mapping[str, Tensor], launch: Launch
) -> tuple[Tensor, Tensor]:
    q = tensors["q"]
    out = new_out(q, _v_head_dim(options, tensors), _out_dtype(options, q), launch)
    return out, q.new_empty(q.shape[:-1], dtype=_torch.loaded().float32)


def infer_spec(options: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> tuple[tuple[str, Any], ...]:
    """Each size that this reads must be part of a call's signature, in `_memo`."""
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


def adapted(options: str, tensors: dict[str, Tensor]) -> tuple[dict[str, Any], dict[str, Tensor], int]:
    """The spec's keys and the tensors as the kernels take them, and how many channels of the result are real."""
    keys = _adapt.spec_keys(json.loads(options))
    channels = _v_head_dim(keys, tensors)
    _adapt.follow_tensors(keys, tensors)
    _adapt.pad_channels(keys, tensors)
    return keys, {name: _adapt.for_kernels(name, tensors, keys) for name in tensors}, channels


def attend(
    options: str,
    tensors: dict[str, Tensor],
    with_lse: bool,
    launch: Launch,
    key: Hashable,
    arguments: Mapping[str, Any],
) -> _memo.Results:
    """The long way. `options` and `tensors` were made of `arguments`, whose signature is `key`."""
    keys, tensors, channels = adapted(options, tensors)
    q = tensors["q"]
    kernels = _load(place_of("q", q), "attention", json.dumps(keys), infer_spec(keys, tensors))
    layer = _layer(kernels, tuple(tensors), q.device, _out_dtype(keys, q))
    out, lse = layer.attend(tensors, with_lse, launch)
    if key and out.shape[-1] == channels:
        _memo.remember(key, arguments, layer, tensors)
    return _first_channels(out, channels, launch), lse


@functools.cache
def writer(place: int | str, layer: tuple[tuple[str, Any], ...], rope: tuple[tuple[str, Any], ...]) -> Dispatch:
    """The kernel of `append`. `layer` holds spec keys and `input_dtype`, and `rope` those of RoPE by a table."""
    keys = dict(layer)
    keys["append"] = {"input_dtype": keys.pop("input_dtype")}
    if rope:
        keys["position_encoding"] = {"type": "rope", "apply": "on_write", **dict(rope)}
        keys["append"]["angles"] = "table"
    return _load(place, "append", encode_options(keys), ())


def _first_channels(out: Tensor, channels: int, launch: Launch) -> Tensor:
    return out if out.shape[-1] == channels else new_out(out, channels, out.dtype, launch).copy_(out[..., :channels])


def join(parts: Sequence[tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
    channels = parts[0][0].shape[-1]
    if all(out.shape == parts[0][0].shape for out, _ in parts):
        parts = [(_adapt.aligned_rows(_adapt.with_whole_steps(out)), lse.float()) for out, lse in parts]
    first, first_lse = parts[0]
    layer = (("heads", first.shape[-2]), ("head_dim", first.shape[-1]), ("dtype", first.dtype))
    out, lse = first.new_empty(first.shape), first_lse.new_empty(first_lse.shape)
    _load(place_of("parts[0]", first), "merge", "{}", layer).merge(parts, out=out, lse=lse)
    return _first_channels(out, channels, Launch()), lse
