"""Records a Python hook under torch.compile, which follows the operators of tensors but not all of those of a class.

So the hook gets a tensor for each `Value`, and a mode puts what it does with them on the tape.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._dynamo.comptime import comptime
from torch.overrides import TorchFunctionMode

from ._hook_tape import Tape, Value, values_in
from ._hook_text import Ends, Steps, Written, untraceable, write

_NEED_A_NUMBER = ("__bool__", "__index__", "__int__", "__float__", "item")
_noted = threading.local()  # Carries what a function of `comptime` found into the code that is being traced.


def call(tape: Tape, function: Callable[..., Any], inputs: Sequence[Value]) -> Any:
    stand_ins = _StandIns(tape)
    arguments = [stand_ins.tensor_for(value) for value in inputs]
    with stand_ins:
        result = function(*arguments)
    return stand_ins.resolved(result)


def write_hooks(steps: Steps, ends: Ends, numbers: list[float]) -> Written:
    """torch.compile keeps its own account of the numbers that change: they are symbols."""
    if not torch.compiler.is_dynamo_compiling():
        return write(steps, ends, tuple(numbers))
    comptime(_note_constants)
    written: Written = _write_with_noted_constants(steps, ends)
    return written


def _note_constants(context: Any) -> None:
    numbers = context.get_local("numbers").as_proxy()
    _noted.constants = tuple(number if isinstance(number, int | float) else None for number in numbers)


@torch.compiler.assume_constant_result
def _write_with_noted_constants(steps: Steps, ends: Ends) -> Written:
    return write(steps, ends, _noted.constants)


class _StandIns(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, tape: Tape) -> None:
        super().__init__()
        self._tape = tape
        self._tensors: list[torch.Tensor] = []
        self._values: list[Value] = []

    def tensor_for(self, value: Value) -> torch.Tensor:
        self._tensors.append(torch.empty((), dtype=value.dtype, device=value.device))
        self._values.append(value)
        return self._tensors[-1]

    def resolved(self, operand: Any) -> Any:
        if isinstance(operand, (tuple, list)):
            return tuple([self.resolved(each) for each in operand])
        origin = _origin(operand, self._tensors) if isinstance(operand, torch.Tensor) else ()
        if not origin:
            return operand
        value = self._values[origin[0]]
        for operation in origin[1:]:
            value = self._tape.apply(operation, (value,), {})
        return value

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, operands = function.__name__, self.resolved(args)
        keywords = {key: self.resolved(value) for key, value in (kwargs or {}).items()}
        if name == "__get__" or not values_in(operands, keywords):
            return function(*args, **(kwargs or {}))
        if name in _NEED_A_NUMBER:
            getattr(operands[0], name)()
        if name[-1] != "_" or name[-2] == "_" or not isinstance(operands[0], Value):
            return self.tensor_for(self._tape.call(function, operands, keywords))
        self._tensors.append(args[0])  # It is changed in place, as by `+=`.
        self._values.append(self._tape.apply(name[:-1], operands, keywords))
        return args[0]


def _origin(tensor: torch.Tensor, stand_ins: list[torch.Tensor]) -> tuple[Any, ...]:
    """The index of the stand-in that the tensor is or comes from, then the operations between; or nothing."""
    same = [index for index, known in enumerate(stand_ins) if known is tensor]
    if same or not torch.compiler.is_dynamo_compiling():  # After a graph break, this may run as it is written.
        return tuple(same[-1:])
    comptime(_note_origin)
    origin: tuple[Any, ...] = _noted_origin()
    return origin


def _note_origin(context: Any) -> None:
    """Some operations, such as `abs` in recent versions, pass the mode by and go straight into the graph."""
    nodes = [proxy.node for proxy in context.get_local("stand_ins").as_proxy()]
    origins: dict[Any, tuple[Any, ...]] = {node: (index,) for index, node in enumerate(nodes)}
    node = nodes[0]
    while (node := node.next).op != "root":
        if node not in origins and any(source in origins for source in node.all_input_nodes):
            name = getattr(node.target, "__name__", node.target)
            if len(node.args) != 1 or node.kwargs:
                raise untraceable(name, "torch.compile does not show it to attnjit")
            origins[node] = (*origins[node.args[0]], name)
    _noted.origin = origins.get(context.get_local("tensor").as_proxy().node, ())


@torch.compiler.assume_constant_result
def _noted_origin() -> Any:
    return _noted.origin
