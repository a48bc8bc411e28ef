"""Records what a Python `score_mod` or `mask_mod` does, by calling it on stand-ins for its arguments.

A function is called again for each call of attention, so it always sees the present values of what it captures.
"""

from __future__ import annotations

import numbers
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import torch

from . import _hook_text
from ._errors import UnsupportedError
from ._hook_operations import OPERATIONS
from ._hook_text import Step


class Tape:
    """The steps are plain values. They refer to tensors and numbers by their slots in the two other lists."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.steps: list[Step] = []
        self.tensors: list[torch.Tensor] = []
        self.numbers: list[float] = []

    def add(self, step: Step) -> Value:
        self.steps.append(step)
        return Value(self, len(self.steps) - 1)

    def apply(self, operation: str, operands: Sequence[Any], keywords: Mapping[str, Any]) -> Value:
        if operation == "__getitem__" and isinstance(operands[1], tuple):
            operands = (operands[0], *operands[1])
        places = [self.place_of(operand) for operand in (*operands, *keywords.values())]
        return self.add(("call", operation, tuple(places), tuple(keywords)))

    def call(self, function: Callable[..., Any], operands: Sequence[Any], keywords: Mapping[str, Any]) -> Value:
        """For one of torch's functions or methods."""
        if function is torch.Tensor.where:  # Unlike others, it orders its arguments differently from the function.
            return self.apply("Tensor.where", operands, keywords)
        return self.apply(function.__name__, operands, keywords)

    def place_of(self, operand: Any) -> int:
        return operand.place if isinstance(operand, Value) else self.add(self._leaf(operand)).place

    def _leaf(self, operand: Any) -> Step:
        if operand is None or isinstance(operand, (bool, str, torch.dtype)):
            return "plain", operand
        if isinstance(operand, (int, float)):
            self.numbers.append(operand)
            return "number", len(self.numbers) - 1, isinstance(operand, int)
        if isinstance(operand, torch.Tensor):
            slots = [slot for slot, known in enumerate(self.tensors) if known is operand]
            self.tensors += [] if slots else [operand]
            sizes = tuple([self.place_of(size) for size in operand.shape])
            return "tensor", slots[0] if slots else len(self.tensors) - 1, operand.dtype, sizes
        if isinstance(operand, (numbers.Real, torch.SymInt)):
            return self._leaf(int(operand) if hasattr(operand, "__index__") else float(operand))
        if isinstance(operand, getattr(sys.modules.get("numpy"), "ndarray", ())):  # So are its numbers, when compiled.
            return self._leaf(torch.as_tensor(operand))
        return "plain", "a slice" if isinstance(operand, slice) else "an object"


class Value:
    """Stands for a tensor of no dimensions, or for a captured one that still lacks some of its indices."""

    def __init__(self, tape: Tape, place: int) -> None:
        self.tape = tape
        self.place = place

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Value:
        return values_in(args, kwargs or {})[0].tape.call(function, args, kwargs or {})

    @property
    def device(self) -> torch.device:
        return self.tape.device

    @property
    def dtype(self) -> torch.dtype:
        return _hook_text.dtype_of(tuple(self.tape.steps), self.place)

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_") or not hasattr(torch.Tensor, name):
            raise AttributeError(name)
        raise _hook_text.untraceable(name)

    def __bool__(self) -> NoReturn:
        raise UnsupportedError(
            "a hook cannot branch on its arguments, as `if`, `and`, `or`, `not`, `min`, `max` and `a < b < c` do; use "
            "torch.where, &, |, ~, torch.minimum and torch.maximum"
        )

    def __index__(self) -> NoReturn:
        raise UnsupportedError(
            "a hook cannot make a Python number of its arguments, as `int`, `float`, the module `math` and the index "
            "of a list do; use torch's functions, and index a tensor"
        )

    __iter__ = None
    __array_ufunc__ = None  # NumPy's numbers then leave their operators to this class.


def _method(name: str) -> Callable[..., Value]:
    return lambda self, *operands, **keywords: self.tape.apply(name, (self, *operands), keywords)


for _name in (*OPERATIONS, "__getitem__"):
    setattr(Value, _name.removeprefix("Tensor."), _method(_name))


def values_in(args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Value]:
    groups = [each if isinstance(each, (tuple, list)) else (each,) for each in (*args, *kwargs.values())]
    return [each for group in groups for each in group if isinstance(each, Value)]
