"""Remembers the `Layer` of each kind of call to `attention` whose tensors needed no adapting.

A signature holds the values of the options, and all that the spec takes from the tensors. It leaves out lengths,
strides and addresses: where those call for a copy the kernels refuse them, and the call takes the long way.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any

from . import _core, _fields, _torch
from ._errors import ArgumentError
from ._layer import Layer
from ._planner import emulated_archs

if TYPE_CHECKING:
    from torch import Tensor

# How many of each tensor's last dimensions go into the spec.
_DIMS = {**dict.fromkeys(_fields.attention_inputs(), 0), "q": 2, "k": 2, "v": 1, "q_rope": 1, "selected": 1}
_PAGED_DIMS = {**_DIMS, "k": 3}

_layers: dict[Hashable, Layer] = {}


class Call:
    """The arguments of a call by name, among them the hooks' inputs under flat names."""

    __slots__ = ("_arguments", "_signature")

    def __init__(self, arguments: dict[str, Any]) -> None:
        self._arguments = arguments
        self._signature: Hashable = None
        torch = _torch.loaded()
        if torch is None or torch._C._are_functorch_transforms_active():
            return
        is_paged = arguments.get("page_table") is not None or arguments.get("page_indptr") is not None
        plain = (torch.Tensor, torch.nn.Parameter)
        if summary := _core.signature(arguments, _PAGED_DIMS if is_paged else _DIMS, plain, torch.dtype):
            self._signature = (summary, _torch.autocast_state(), *emulated_archs[-1:])

    def repeat(self, with_lse: bool, may_keep: bool) -> tuple[Tensor, Tensor | None] | None:
        """The results, or None if the call must take the long way, which also finds the words for a refusal."""
        layer = _layers.get(self._signature)
        if layer is None or _torch.needs_gradients(self._arguments.values()):
            return None
        try:
            return layer.attend(self._arguments, with_lse, may_keep)
        except ArgumentError:
            return None

    def remember(self, layer: Layer, adapted: Mapping[str, Tensor]) -> None:
        if self._signature and all(
            tensor is self._arguments.get(name) or name.startswith("scalars.") for name, tensor in adapted.items()
        ):
            _layers[self._signature] = layer
