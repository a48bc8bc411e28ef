"""What all the stand-ins do alike."""

from typing import Any

import torch
from torch import Tensor

from .. import _functional, _torch
from .._errors import UnsupportedError
from .._layer import Launch

_HEADS_FIRST, _TOKENS_FIRST = Launch(heads_first=1), Launch()


def refuse_dropout(dropout_p: Any) -> None:
    if isinstance(dropout_p, Tensor) or dropout_p:
        raise UnsupportedError(f"dropout_p is {dropout_p}, and attnjit is for inference and has no dropout; pass 0")


def broadcasts(size: int, to: int) -> bool:
    return size == 1 or size == to  # torch.compile gets `in` wrong for symbolic sizes.


def check_inputs(**tensors: Tensor | None) -> None:
    """Refuses under the caller's own names, and before anything is written."""
    _torch.refuse_gradients(tensors.items())
    for name, tensor in tensors.items():
        if tensor is not None and tensor.is_nested:
            raise UnsupportedError(f"{name} is nested; give its values and offsets to flash_attn_varlen_func")
        if tensor is not None and name != "attn_mask" and tensor.element_size() > 2 and not _is_cast(tensor):
            raise UnsupportedError(f"{name} is {tensor.dtype}; expected 16 bits or fp8, or a call under torch.autocast")


def _is_cast(tensor: Tensor) -> bool:
    return tensor.dtype == torch.float32 and bool(torch.is_autocast_enabled("cuda" if tensor.is_cuda else "cpu"))


def attend(
    q: Tensor, k: Tensor, v: Tensor | None, options: dict[str, Any], launch: Launch, with_lse: bool
) -> tuple[Tensor, Any]:
    """`attnjit.attention`, also with a scale of 0 or below, which a spec cannot have."""
    scale = options["scale"]
    if scale is not None and scale <= 0:
        sign = -1 if scale else 0
        q, options["scale"] = q * sign, -scale or 1.0
        if "q_rope" in options:
            options["q_rope"] = options["q_rope"] * sign
    return _functional.attend(q, k, v, options, with_lse, launch)


def attend_heads_first(q: Tensor, k: Tensor, v: Tensor, options: dict[str, Any], with_lse: bool) -> tuple[Tensor, Any]:
    """On torch's `[batch, heads, tokens, channels]`. The result lies in memory as Q does. K and V may have one row."""
    if k.shape[0] != q.shape[0]:
        options["cache_rows"] = torch.zeros(q.shape[0], dtype=torch.int32, device=q.device)
    launch = _HEADS_FIRST if q.stride(1) > q.stride(2) else _TOKENS_FIRST
    out, lse = attend(q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2), options, launch, with_lse)
    return out.transpose(1, 2), lse.transpose(1, 2).contiguous() if with_lse else None
