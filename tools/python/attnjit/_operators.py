"""The torch custom operators. Each takes lists of tensors, and one string with their names."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from . import _core, _dispatch, _functional
from ._arguments import Capacity
from ._errors import UnsupportedError
from ._torch import NO_GRADIENTS, stream_handle

_METHODS = ("schedule", "run", "merge", "append", "mla_append", "mla_gather", "mla_expand")
_WRITTEN = {method: (*_core.written_by(method), "workspace") for method in _METHODS}
_ABSENT = -(2**40)  # Stands for None in a list of numbers.


def _named(names: str, tensors: Sequence[torch.Tensor]) -> dict[str, torch.Tensor]:
    return dict(zip(names.split(), tensors, strict=True))


@torch.library.custom_op("attnjit::call", mutates_args=("written",))
def _call(
    handle: int,
    method: str,
    batch_names: str,
    batch: list[torch.Tensor],
    names: str,
    read: list[torch.Tensor],
    written: list[torch.Tensor],
    numbers: list[int],
) -> None:
    """One method of a Dispatch. `numbers` holds the capacity, and for `run` then the scheduler and `zero_padding`."""
    dispatch = _dispatch.find(handle)
    tables, args = _named(batch_names, batch), _named(names, [*read, *written])
    stream = stream_handle(None, dispatch._gpu)
    if method not in ("schedule", "run"):
        dispatch._launch(method, tables, args, stream)
        return
    capacity = Capacity._make(None if number == _ABSENT else number for number in numbers[:5])
    if method == "schedule":
        dispatch._native.schedule(tables, capacity, args["workspace"], stream, True)
    else:
        step = _dispatch.find(numbers[5])._native.schedule(tables, capacity, args.pop("workspace"), stream, False)
        dispatch._native.run(step, args, bool(numbers[6]), stream)


def trace_call(
    handle: int, method: str, batch: Mapping[str, Any], args: Mapping[str, Any], numbers: Sequence[int | None]
) -> None:
    tables = [name for name in batch if batch[name] is not None]
    read = [name for name in args if args[name] is not None and name not in _WRITTEN[method]]
    written = [name for name in args if args[name] is not None and name in _WRITTEN[method]]
    _call(
        handle,
        method,
        " ".join(tables),
        [batch[name] for name in tables],
        " ".join(read + written),
        [args[name] for name in read],
        [args[name] for name in written],
        [_ABSENT if number is None else number for number in numbers],
    )


@torch.library.custom_op("attnjit::attention", mutates_args=())
def _attention(options: str, names: str, tensors: list[torch.Tensor]) -> tuple[torch.Tensor, torch.Tensor]:
    """`attnjit.attention`, with the spec's keys as JSON."""
    return _functional.attend(options, _named(names, tensors))


@_attention.register_fake
def _attention_shapes(options: str, names: str, tensors: list[torch.Tensor]) -> tuple[torch.Tensor, torch.Tensor]:
    return _functional.allocate_outputs(json.loads(options), _named(names, tensors))


def _refuse_backward(context: Any, *gradients: torch.Tensor) -> None:
    raise UnsupportedError(f"{NO_GRADIENTS}; train with another attention implementation")


_attention.register_autograd(_refuse_backward)


def attend(options: str, tensors: Mapping[str, torch.Tensor]) -> tuple[torch.Tensor, torch.Tensor]:
    out, lse = _attention(options, " ".join(tensors), list(tensors.values()))
    return out, lse


@torch.library.custom_op("attnjit::merge", mutates_args=())
def merge(outs: list[torch.Tensor], lses: list[torch.Tensor]) -> tuple[torch.Tensor, torch.Tensor]:
    """`attnjit.merge`."""
    return _functional.join(list(zip(outs, lses, strict=True)))


@merge.register_fake
def _merge_shapes(outs: list[torch.Tensor], lses: list[torch.Tensor]) -> tuple[torch.Tensor, torch.Tensor]:
    return outs[0].new_empty(outs[0].shape), lses[0].new_empty(lses[0].shape)


@torch.compiler.assume_constant_result
def encode_options(options: Mapping[str, Any]) -> str:
    return _functional.encode_options(options)
