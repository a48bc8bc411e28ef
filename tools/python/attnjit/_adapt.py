"""Turns what torch users pass to `attention` and `merge` into what the kernels take, copying only where it must."""

from __future__ import annotations

import math
import numbers
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from . import _fields, _torch
from ._errors import ArgumentError

if TYPE_CHECKING:
    from torch import Tensor

INDICES = _fields.attention_inputs("indices", "lists")
SCALES = {name: name.removesuffix("_scale") for name in _fields.attention_inputs("scale")}  # Each with what it scales.
FLOATS = _fields.attention_inputs("scale", "floats")
LISTS = _fields.attention_inputs("lists")
ROWS = _fields.attention_inputs("rows", "cache")
_CHANNEL_STEP = 8
_MOST_KEYS = 2**28


def scalar_as_tensor(name: str, value: Any) -> Any:
    """An operator takes a hook's number as a tensor on the CPU, so that a new value needs no new graph."""
    torch = _torch.loaded()
    if not name.startswith("scalars.") or isinstance(value, torch.Tensor):
        return value
    is_whole = isinstance(value, (numbers.Integral, torch.SymInt))
    return torch.ones((), dtype=torch.int64 if is_whole else torch.float64, device="cpu") * value


def as_tensor(name: str, value: Any, others: Mapping[str, Any]) -> Any:
    """A number or a list as the tensor that it stands for. A scale of 1 for a 16-bit tensor is none."""
    torch, device = _torch.loaded(), others["q"].device
    if name in SCALES and isinstance(value, numbers.Real):
        if not float(value) > 0:
            raise ArgumentError(f"{name} is {value}; expected a positive number, or None")
        scaled = others.get(SCALES[name])
        if isinstance(scaled, torch.Tensor) and scaled.element_size() > 1 and value == 1:
            return None
        return torch.full((1,), float(value), dtype=torch.float32, device=device)
    if (name in INDICES or name in FLOATS) and isinstance(value, (list, tuple)):
        return torch.tensor(
            value, dtype=torch.float32 if name in FLOATS else None if value else torch.int32, device=device
        )
    return scalar_as_tensor(name, value)


def autocast(tensor: Tensor) -> Tensor:
    """Q, K or V in the dtype that torch's own attention would give it."""
    torch, kind = _torch.loaded(), tensor.device.type
    if kind == "meta" or not torch.is_autocast_enabled(kind):
        return tensor
    wide = tensor.dtype in (torch.float32, torch.float16, torch.bfloat16)
    return tensor.to(torch.get_autocast_dtype(kind)) if wide else tensor


def spec_keys(options: dict[str, Any]) -> dict[str, Any]:
    """Drops the 0 and -1 that engines pass for "off", and a window or chunk that no request can outgrow."""

    def is_off(value: Any, most: float = math.inf) -> bool:
        return isinstance(value, int | float) and (value in (0, -1) or value > most)

    keys = {name: value for name, value in options.items() if name != "softcap" or not is_off(value)}
    if isinstance(mask := keys.get("mask"), dict):
        sized = ("window", "chunk")
        keys["mask"] = {name: rule for name, rule in mask.items() if name not in sized or not is_off(rule, _MOST_KEYS)}
        if isinstance(right := mask.get("window_right"), int | float) and (right == -1 or right > _MOST_KEYS):
            del keys["mask"]["window_right"]
        if mask.get("causal") in (0, 1):
            keys["mask"]["causal"] = bool(mask["causal"])
    return keys


def follow_tensors(keys: dict[str, Any], tensors: Mapping[str, Tensor]) -> None:
    """`key_ranges` turns `mask.range` on, and `selected` gives `select` its count."""
    mask = keys.get("mask") or "causal"
    if "key_ranges" in tensors and isinstance(mask, str) and mask.lower() in ("causal", "none"):
        mask = {"causal": mask.lower() == "causal"}
    if "key_ranges" in tensors and isinstance(mask, dict):
        keys["mask"] = {"range": True, **mask}
    if "selected" in tensors and tensors["selected"].ndim and isinstance(select := keys.get("select") or {}, dict):
        keys["select"] = {"count": tensors["selected"].shape[-1], **select}


def whole_steps(channels: int) -> int:
    return channels + -channels % _CHANNEL_STEP


def with_whole_steps(tensor: Tensor) -> Tensor:
    """The tensor with as many more channels of 0 as the kernels need."""
    channels = tensor.shape[-1]
    if channels == whole_steps(channels):
        return tensor
    wider = tensor.new_zeros((*tensor.shape[:-1], whole_steps(channels)))
    wider[..., :channels] = tensor
    return wider


def pad_channels(keys: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    """Widens heads whose dims are no multiple of 8. Defaults that follow from the dim keep to the real one."""
    if "k_block_scales" in tensors:  # Its blocks cannot be padded.
        return
    if "v" not in tensors and isinstance(v_dim := keys.get("v_head_dim"), int):
        keys["v_head_dim"] = whole_steps(v_dim)
    if "q_rope" in tensors and any(tensors[name].shape[-1] % _CHANNEL_STEP for name in ("q", "q_rope")):
        tensors["q"] = _torch.loaded().cat([tensors["q"], tensors.pop("q_rope")], -1)
    dim = tensors["q"].shape[-1]
    if dim % _CHANNEL_STEP and dim == tensors["k"].shape[-1]:
        if keys.get("scale") is None:
            keys["scale"] = dim**-0.5
        encoding = keys.get("position_encoding")
        encoding = encoding if isinstance(encoding, dict) else {"type": encoding}
        if str(encoding.get("type")).lower() == "rope" and encoding.get("dim") is None:
            keys["position_encoding"] = {**encoding, "dim": dim}
        tensors.update({name: with_whole_steps(tensors[name]) for name in ("q", "k")})
    if "v" in tensors:
        tensors["v"] = with_whole_steps(tensors["v"])


def with_whole_latents(tensors: dict[str, Any]) -> dict[str, Any]:
    """Joins `k_rope` to `k`: with no copy if its channels follow those of `k` in memory, as in an MLA cache."""
    rope = tensors.pop("k_rope", None)
    if rope is None:
        return tensors
    k = tensors["k"]
    if (k.shape[:-1], k.dtype) != (rope.shape[:-1], rope.dtype):
        found = [f"{x.dtype} {list(x.shape)}" for x in (k, rope)]
        raise ArgumentError(f"the latents are {found[0]} and their rope part {found[1]}; only channels may differ")
    channels = k.shape[-1] + rope.shape[-1]
    steps_alike = all(size == 1 or a == b for size, a, b in zip(k.shape, k.stride(), rope.stride(), strict=True))
    same_storage = k.untyped_storage().data_ptr() == rope.untyped_storage().data_ptr()
    if same_storage and steps_alike and rope.storage_offset() == k.storage_offset() + k.shape[-1] * k.stride(-1):
        return {**tensors, "k": k.as_strided((*k.shape[:-1], channels), k.stride())}
    return {**tensors, "k": _torch.loaded().cat([k, rope], -1)}


def aligned_rows(tensor: Tensor, most: int = 16) -> Tensor:
    """The tensor, or a copy if its channels are not adjacent or its rows do not start where the kernels need."""
    size = tensor.element_size()
    alignment = math.gcd(most, tensor.shape[-1] * size)
    *outer, last = (stride if length > 1 else 0 for length, stride in zip(tensor.shape, tensor.stride(), strict=True))
    adjacent = last == 1 or tensor.shape[-1] <= 1
    if adjacent and math.gcd(tensor.data_ptr(), *(stride * size for stride in outer)) % alignment == 0:
        return tensor
    return tensor.clone(memory_format=_torch.loaded().contiguous_format)


def _as_indices(name: str, tensor: Tensor, others: Mapping[str, Tensor]) -> Tensor:
    torch = _torch.loaded()
    if tensor.dtype == torch.int64:
        tensor = tensor.clamp(-(2**31), 2**31 - 1)  # Cutting off the high bits could make a bad index a good one.
    if not tensor.is_floating_point() and tensor.dtype != torch.bool:
        tensor = tensor.int()
    has_rows = name == "page_table" and "v_page_table" not in others and tensor.ndim == 2 and tensor.stride(1) == 1
    return tensor if has_rows or name in LISTS else tensor.contiguous()


def _as_bias(tensor: Tensor) -> Tensor:
    """Missing dimensions are broadcast, as in torch."""
    torch = _torch.loaded()
    if tensor.dtype == torch.bool:
        raise ArgumentError("bias is boolean; expected the numbers to add, with -inf where a key is hidden")
    tensor = tensor.float() if tensor.dtype == torch.float64 else tensor
    return tensor if tensor.ndim == 4 else tensor[(None,) * (4 - tensor.ndim)]


def hook_rank(name: str, keys: Mapping[str, Any], tensor: Tensor) -> int:
    """That of a tensor that a hook indexes as `name(i, j)`, and otherwise 0."""
    hooks = re.sub(r"//.*|/\*(?s:.*?)\*/", " ", f"{keys.get('score_mod')}\n{keys.get('mask_mod')}")
    return tensor.ndim if re.search(rf"\b{re.escape(name.removeprefix('tensors.'))}\s*\(", hooks) else 0


def for_kernels(name: str, tensors: Mapping[str, Tensor], keys: Mapping[str, Any]) -> Tensor:
    """One tensor in the dtype, layout and place that `Dispatch` takes."""
    tensor = tensors[name]
    if name in ROWS:
        scales = keys.get("kv_scales")
        between_scales = name in ("k", "v") and isinstance(scales, Mapping) and scales.get("block") is None
        return aligned_rows(tensor, 4 if between_scales else 16) if tensor.ndim else tensor
    if (name in INDICES or name in FLOATS) and tensor.is_cpu:
        tensor = tensor.to(tensors["q"].device)
    if name in INDICES:
        return _as_indices(name, tensor, tensors)
    if name in FLOATS:
        tensor = tensor.float() if tensor.is_floating_point() else tensor
        return tensor if tensor.ndim == 2 and name != "sinks" else tensor.contiguous()
    if name == "bias":
        return _as_bias(tensor)
    return tensor if name.startswith("scalars.") or hook_rank(name, keys, tensor) else tensor.contiguous()
