"""`attention` and `merge` as torch operators. Each takes lists of tensors, and one string with their names."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import guard_scalar

from . import _adapt, _eager, _memo, _spec
from ._dispatch_operator import trace_call
from ._errors import UnsupportedError
from ._flat import named
from ._layer import Launch
from ._torch import NO_GRADIENTS

Pair = tuple[torch.Tensor, torch.Tensor]


@torch.library.custom_op(
    "attnjit::attention",
    mutates_args=(),
    schema="(str options, str names, Tensor[] tensors, SymInt[]? launch=None) -> (Tensor, Tensor)",
)
def _attention(options: str, names: str, tensors: Sequence[torch.Tensor], launch: Sequence[int] | None = None) -> Pair:
    """`attnjit.attention`, with the spec's keys as JSON."""
    given, how = _adapt.with_whole_latents(named(names, tensors)), Launch(*launch or ())
    arguments = {"": options, **given}
    key = _memo.signature(arguments)
    return _memo.repeat(key, arguments, True, how) or _eager.attend(options, given, True, how, key, arguments)


@_attention.register_fake
def _attention_shapes(
    options: str, names: str, tensors: Sequence[torch.Tensor], launch: Sequence[int] | None = None
) -> Pair:
    return _eager.allocate_outputs(json.loads(options), named(names, tensors), Launch(*launch or ()))


def _refuse_backward(context: Any, *gradients: torch.Tensor) -> None:
    raise UnsupportedError(f"{NO_GRADIENTS}; train with another attention implementation")


_attention.register_autograd(_refuse_backward)


def attend(options: str, tensors: Mapping[str, torch.Tensor], launch: Launch) -> Pair:
    out, lse = _attention(options, " ".join(tensors), list(tensors.values()), list(launch))
    return out, lse


@torch.library.custom_op("attnjit::merge", mutates_args=(), schema="(Tensor[] outs, Tensor[] lses) -> (Tensor, Tensor)")
def merge(outs: Sequence[torch.Tensor], lses: Sequence[torch.Tensor]) -> Pair:
    """`attnjit.merge`."""
    return _eager.join(list(zip(outs, lses, strict=True)))


@merge.register_fake
def _merge_shapes(outs: Sequence[torch.Tensor], lses: Sequence[torch.Tensor]) -> Pair:
    return outs[0].new_empty(outs[0].shape), lses[0].new_empty(lses[0].shape, dtype=torch.float32)


@torch.compiler.assume_constant_result
def _handle_of_writer(*choice: Any) -> str:
    return _eager.writer(*choice)._handle


def append(choice: tuple[Any, ...], batch: Mapping[str, Any], args: Mapping[str, Any]) -> None:
    """`choice` holds the arguments of `_eager.writer`."""
    place, *keys = choice
    fixed = [tuple([(name, _fixed(value)) for name, value in pairs]) for pairs in keys]
    trace_call(_handle_of_writer(place, *fixed), "", "append", batch, args, ())


def _fixed(value: Any) -> Any:
    """The value with no symbolic number in it. Each number picks a kernel, so the graph holds only for that one."""
    if isinstance(value, torch.Tensor):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _fixed(member) for key, member in value.items()}
    if isinstance(value, (list, tuple)):
        return [_fixed(member) for member in value]
    if isinstance(value, (torch.SymInt, torch.SymFloat, torch.SymBool)):
        return guard_scalar(value)
    # torch.compile shows its symbols as plain numbers. Making one a key fixes it, also where it lacks `guard_scalar`.
    return next(iter({value: None})) if isinstance(value, (int, float)) else value


@torch.compiler.assume_constant_result
def _encode_fixed(options: Mapping[str, Any]) -> str:
    return _spec.encode_options(options)


def encode_options(options: Mapping[str, Any]) -> str:
    encoded: str = _encode_fixed(_fixed(options))
    return encoded
