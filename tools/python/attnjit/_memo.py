"""Remembers the `Layer` of each kind of call to `attention` whose tensors needed no adapting.

A signature holds the values of the options, and all that the spec takes from the tensors. It leaves out lengths,
strides and addresses: where those call for a copy the kernels refuse them, and the call takes the long way.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any

from . import _core, _fields, _torch
from ._errors import ArgumentError
from ._layer import Launch, Layer
from ._planner import emulated_archs

if TYPE_CHECKING:
    from torch import Tensor

# How many of each tensor's last dimensions go into the spec.
_DIMS = {**dict.fromkeys(_fields.attention_inputs(), 0), "q": 2, "k": 2, "v": 1, "q_rope": 1, "selected": 1}
_PAGED_DIMS = {**_DIMS, "k": 3}

Results = tuple["Tensor", "Tensor | None"]

_layers: dict[Hashable, Layer] = {}


def signature(arguments: dict[str, Any]) -> Hashable:
    """None for a call that cannot be remembered, as under a tracer. The hooks' inputs have flat names."""
    torch = sys.modules.get("torch")
    if torch is None or _torch.is_tracing() or torch._C._are_functorch_transforms_active():
        return None
    is_paged = arguments.get("page_table") is not None or arguments.get("page_indptr") is not None
    summary = _core.signature(arguments, _PAGED_DIMS if is_paged else _DIMS, *_torch_types())
    if summary and (emulated_archs or torch._C._is_any_autocast_enabled()):
        return summary, *emulated_archs[-1:], *_torch.autocast_dtypes()
    return summary


@functools.cache
def _torch_types() -> tuple[tuple[type, ...], type]:
    torch = _torch.loaded()
    return (torch.Tensor, torch.nn.Parameter), torch.dtype


def repeat(key: Hashable, arguments: Mapping[str, Any], with_lse: bool, launch: Launch) -> Results | None:
    """None if the call must take the long way, which also finds the words for a refusal."""
    layer = _layers.get(key)
    if layer is None or _torch.needs_gradients(arguments.values()):
        return None
    try:
        return layer.attend(arguments, with_lse, launch)
    except ArgumentError:
        return None


def remember(key: Hashable, arguments: Mapping[str, Any], layer: Layer, adapted: Mapping[str, Tensor]) -> None:
    if all(tensor is arguments.get(name) or name.startswith("scalars.") for name, tensor in adapted.items()):
        _layers[key] = layer
