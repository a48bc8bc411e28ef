"""Turns the steps that a Python hook took into the CUDA text of a spec.

| step                                          | is                                              |
| ("input", name, dtype, is_natural)            | one of the names that a hook has                |
| ("number", slot, is_whole), ("plain", value)  | a Python number, and any other Python value     |
| ("tensor", slot, dtype, sizes)                | a captured tensor                               |
| ("call", operation, operands, keywords)       | the keywords name the last operands             |

Operands and sizes are the places of earlier steps.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from ._errors import UnsupportedError
from ._hook_operations import C_TYPES, OPERATIONS, Term, cast, computed_as, literal

Step = tuple[Any, ...]
Steps = tuple[Step, ...]
Ends = tuple[tuple[str, int], ...]  # Each hook's name, and the place of its result.
Written = tuple[tuple[tuple[str, str], ...], tuple[int, ...], tuple[int, ...]]  # The texts, tensors and scalars.
Numbers = Sequence[float | None]  # None is a number that is given at run time.

_RESULTS = {"score_mod": torch.float32, "mask_mod": torch.bool}
_ADDS_AN_ELEMENT = re.compile(
    r"\[&\] {\s*float x0 = (\w+)\((.*)\);\s*float x1 = (?:score \+ x0|x0 \+ score);\s*return x1;\s*}\(\)"
)


def untraceable(operation: str, why: str = "") -> UnsupportedError:
    advice = why or "a hook may index captured tensors, and use torch's operations on single numbers"
    return UnsupportedError(f"the operation {operation} cannot be traced into a hook: {advice}")


def tensor_name(slot: int) -> str:
    return f"captured{slot}"


def number_name(slot: int) -> str:
    return f"number{slot}"


@dataclass(frozen=True)
class _Array:
    """A captured tensor with its first indices."""

    slot: int
    dtype: torch.dtype
    sizes: tuple[int, ...]
    indices: tuple[str, ...] = ()


class Writer:
    """Writes one hook. It looks only at the steps that the result depends on, and notes their tensors and numbers."""

    def __init__(self, steps: Sequence[Step], numbers: Numbers) -> None:
        self.tensors: set[int] = set()
        self.scalars: set[int] = set()
        self._steps, self._numbers = steps, numbers
        self._known: dict[int, Any] = {}
        self._names: dict[str, str] = {}  # Of each declaration so far.

    def hook(self, place: int, dtype: torch.dtype) -> str:
        result = self.at(place)
        if not isinstance(result, Term):
            raise UnsupportedError(f"a hook returned {_described(result)}; expected a single number")
        lines = [f"  {declaration.replace('@', name)};\n" for declaration, name in self._names.items()]
        return f"[&] {{\n{''.join(lines)}  return {cast(result, dtype)};\n}}()"

    def at(self, place: int) -> Any:
        if place not in self._known:
            kind, *fields = self._steps[place]
            self._known[place] = getattr(self, f"_{kind}")(*fields)
        return self._known[place]

    def _named(self, term: Term) -> Term:
        if term.value is not None or term.text.isidentifier():
            return term
        name = self._names.setdefault(f"{C_TYPES[term.dtype]} @ = {term}", f"x{len(self._names)}")
        return replace(term, text=name)

    def _input(self, name: str, dtype: torch.dtype, is_natural: bool) -> Term:
        return Term(name, dtype, is_natural)

    def _plain(self, value: Any) -> Any:
        return literal(value) if isinstance(value, bool) else value

    def _number(self, slot: int, is_whole: bool) -> Term:
        if (value := self._numbers[slot]) is not None:
            return literal(value)
        self.scalars.add(slot)
        return Term(number_name(slot), torch.int32 if is_whole else torch.float32, is_python=True)

    def _tensor(self, slot: int, dtype: torch.dtype, sizes: tuple[int, ...]) -> Term | _Array:
        return self._read(_Array(slot, dtype, sizes))

    def _read(self, array: _Array) -> Term | _Array:
        if len(array.indices) < len(array.sizes):
            return array
        self.tensors.add(array.slot)
        element = tensor_name(array.slot) + (f"({', '.join(array.indices)})" if array.indices else "[0]")
        return self._named(Term(element, computed_as(array.dtype), array.dtype in (torch.bool, torch.uint8)))

    def _index(self, operands: tuple[int, ...]) -> Term | _Array:
        array, *indices = map(self.at, operands)
        for index in indices:
            if not isinstance(array, _Array) or len(array.indices) == len(array.sizes):
                raise untraceable("index", "there are more indices than dimensions")
            if not isinstance(index, Term) or index.dtype in (torch.bool, torch.float32):
                raise untraceable("index", f"an index is {_described(index)}; expected a single integer")
            if not index.is_natural:  # It counts from the end, as in torch.
                size = self.at(array.sizes[len(array.indices)])
                index = self._named(Term(f"{index} < 0 ? {index} + {size} : {index}", _at_least_int(index.dtype)))
            array = replace(array, indices=(*array.indices, index.text))
        return self._read(array)

    def _call(self, operation: str, operands: tuple[int, ...], keywords: tuple[str, ...]) -> Term | _Array:
        if operation == "__getitem__":
            return self._index(operands)
        if operation not in OPERATIONS:
            raise untraceable(operation)
        given = [self._only_element(operation, self.at(place)) for place in operands]
        positional = len(given) - len(keywords)
        try:
            result = OPERATIONS[operation](*given[:positional], **dict(zip(keywords, given[positional:], strict=True)))
        except (TypeError, AttributeError, KeyError, IndexError) as error:
            described = ", ".join([*map(_described, given[:positional]), *(f"{name}=" for name in keywords)])
            raise untraceable(operation, f"it does not take ({described})") from error
        return self._named(result)

    def _only_element(self, operation: str, operand: Any) -> Any:
        """A tensor of one element is a number, as it is under torch's broadcasting."""
        if not isinstance(operand, _Array):
            return operand
        lacking = operand.sizes[len(operand.indices) :]
        if any(self._numbers[self._steps[size][1]] != 1 for size in lacking):
            raise untraceable(operation, f"it got {_described(operand)}; index all of its dimensions first")
        return self._read(replace(operand, indices=operand.indices + ("0",) * len(lacking)))


def _at_least_int(dtype: torch.dtype) -> torch.dtype:
    return torch.int64 if dtype == torch.int64 else torch.int32


def _described(value: Any) -> str:
    if isinstance(value, _Array):
        return f"a tensor of {len(value.sizes) - len(value.indices)} dimensions"
    return str(value.dtype if isinstance(value, Term) else value)


@functools.lru_cache(1024)
def write(steps: Steps, ends: Ends, constants: tuple[float | None, ...]) -> Written:
    writers = [Writer(steps, constants) for _ in ends]
    texts = [(name, writer.hook(place, _RESULTS[name])) for writer, (name, place) in zip(writers, ends, strict=True)]
    tensors = sorted({slot for writer in writers for slot in writer.tensors})
    return tuple(texts), tuple(tensors), tuple(sorted({slot for writer in writers for slot in writer.scalars}))


@torch.compiler.assume_constant_result
def added_element(score_mod: str, mask_mod: str) -> tuple[str, ...]:
    """If the hook only adds to the score a tensor that it alone reads, at the query and key: its name and indices."""
    found = _ADDS_AN_ELEMENT.fullmatch(score_mod)
    if not found or f"{found[1]}(" in mask_mod:
        return ()
    indices = found[2].split(", ")
    is_plain = {"q_index", "kv_pos"} <= set(indices) <= {"request", "head", "q_index", "kv_pos"}
    return (found[1], *indices) if is_plain and len(set(indices)) == len(indices) else ()


@torch.compiler.assume_constant_result
def dtype_of(steps: Steps, place: int) -> torch.dtype:
    ones = [1 if step[2] else 1.0 for step in steps if step[0] == "number"]
    try:
        return Writer(steps, ones).at(place).dtype
    except UnsupportedError:  # Writing the hook raises it again, where torch.compile does not garble it.
        return torch.float32
