"""What transformers gets from the back end in place of a 4D mask tensor."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from ._mask_rule import Rule, Shape


def _of_the_tensor(name: str) -> Callable[..., Any]:
    def operator(mask: LayerMask, *operands: Any) -> Any:
        return getattr(mask.as_tensor(), name)(*operands)

    return operator


@dataclass(eq=False)
class LayerMask:
    """Attention needs only the rule. Model code that uses the mask as a tensor gets the one of eager attention."""

    shape: Shape
    dtype: torch.dtype
    device: torch.device
    rule: Rule
    tensor: torch.Tensor | None = None  # Once it exists it stands for the mask, since the model may have changed it.
    ndim: int = 4  # Tells transformers that the mask is prepared already.

    def as_tensor(self) -> torch.Tensor:
        if self.tensor is None:
            self.tensor = self.rule.visible(self.shape, self.device)
            if self.dtype != torch.bool:
                zero = torch.zeros((), dtype=self.dtype, device=self.device)
                self.tensor = torch.where(self.tensor, zero, torch.finfo(self.dtype).min)
        return self.tensor

    def to(self, *args: Any, **kwargs: Any) -> LayerMask | torch.Tensor:
        moved = torch.empty(0, dtype=self.dtype, device=self.device).to(*args, **kwargs)
        if self.tensor is not None or moved.dtype != self.dtype:
            return self.as_tensor().to(*args, **kwargs)
        return self if moved.device == self.device else replace(self, device=moved.device)

    def contiguous(self) -> LayerMask:
        return self

    def dim(self) -> int:
        return self.ndim

    def size(self, dim: int | None = None) -> torch.Size | int:
        return torch.Size(self.shape) if dim is None else self.shape[dim]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(torch.Tensor, name):
            raise AttributeError(name)
        return getattr(self.as_tensor(), name)

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        args, kwargs = tree_map_only(LayerMask, LayerMask.as_tensor, (args, kwargs or {}))
        return function(*args, **kwargs)

    __hash__ = object.__hash__


for _name in ["getitem", "setitem", "neg", "invert", "eq", "ne", "lt", "le", "gt", "ge"]:
    setattr(LayerMask, f"__{_name}__", _of_the_tensor(f"__{_name}__"))
for _name in ["add", "sub", "mul", "truediv", "pow", "and", "or", "xor"]:
    for _side in ("", "r"):
        setattr(LayerMask, f"__{_side}{_name}__", _of_the_tensor(f"__{_side}{_name}__"))
