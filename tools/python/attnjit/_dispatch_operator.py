"""The methods of a Dispatch as one torch operator that writes in place.

torch rebuilds the views that such an operator writes, and gets that wrong for a slice of a tensor that is itself a
view, and for two inputs of a graph that share memory. So the operator takes whole tensors and makes the views itself,
and a call on such inputs stays outside the graph.
"""

import threading
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch._dynamo.comptime import comptime

from . import _fields
from ._adapt import scalar_as_tensor
from ._arguments import Capacity
from ._errors import UnsupportedError
from ._flat import named
from ._launcher import find
from ._torch import stream_handle

_STRUCTS = {
    "schedule": "Batch",
    "survey": "MaskArgs",
    "run": "AttentionArgs",
    "select": "SelectArgs",
    "merge": "MergeArgs",
    "append": "AppendArgs",
    "mla_append": "MlaAppendArgs",
    "mla_gather": "MlaGatherArgs",
    "mla_expand": "MlaExpandArgs",
}
_WRITTEN = {method: (*_fields.written(struct), "workspace") for method, struct in _STRUCTS.items()}
_ABSENT = -(2**40)  # Stands for None in a list of numbers.
# `numbers` holds the capacity, and for `run` then `zero_padding` and whether the step was surveyed.
_ARGUMENTS = (
    "str handle, str scheduler, str method, SymInt[] numbers, str batch_names, Tensor[] batch, str names, Tensor[] read"
)

Tensors = Sequence[torch.Tensor]


def _launch(
    handle: str,
    scheduler: str,
    method: str,
    numbers: Sequence[int],
    batch_names: str,
    batch: Tensors,
    names: str,
    read: Tensors,
    written: Tensors,
) -> None:
    launcher = find(handle)
    tables, args = named(batch_names, batch), named(names, [*read, *written])
    stream = stream_handle(None, launcher._gpu)
    if method not in ("schedule", "survey", "run"):
        launcher._launch(method, tables, args, stream)
        return
    capacity = Capacity._make(None if number == _ABSENT else number for number in numbers[:6])
    if method == "schedule":
        launcher._native.schedule(tables, capacity, args["workspace"], stream, True)
        return
    step = find(scheduler)._native.schedule(tables, capacity, args.pop("workspace"), stream, False)
    if method == "survey":
        launcher._native.survey(step, args, stream)
    else:
        launcher._native.run(step, args, bool(numbers[6]), any(numbers[7:]), stream)


@torch.library.custom_op(
    "attnjit::call_on_bases",
    mutates_args=("bases",),
    schema=f"({_ARGUMENTS}, Tensor(a!)[] bases, SymInt[] views) -> ()",
)
def _call_on_bases(*arguments: Any) -> None:
    """A written tensor is the index of its base and a rank, then unless that is -1 an offset, a shape and strides."""
    *others, bases, views = arguments
    numbers, written = iter(views), []
    for index in numbers:
        tensor, rank = bases[index], next(numbers)
        if rank >= 0:
            offset, *layout = (next(numbers) for _ in range(1 + 2 * rank))
            tensor = tensor.as_strided(layout[:rank], layout[rank:], tensor.storage_offset() + offset)
        written.append(tensor)
    _launch(*others, written)  # type: ignore[call-arg]


def _base_of(tensor: torch.Tensor) -> torch.Tensor:
    base = tensor._base if tensor._base is not None else getattr(tensor, "_inference_mode_base", None)
    return base if base is not None and base.dtype == tensor.dtype else tensor


def _call(*arguments: Any) -> None:
    """torch runs this when it takes the graph apart, by when a base is an input of the graph or a result within it."""
    *others, written = arguments
    bases: list[torch.Tensor] = []
    views: list[int] = []
    for tensor in written:
        base = _base_of(tensor)
        if not any(base is known for known in bases):
            bases.append(base)
        views.append(next(index for index, known in enumerate(bases) if known is base))
        offset = tensor.storage_offset() - base.storage_offset()
        views += [-1] if base is tensor else [tensor.ndim, offset, *tensor.shape, *tensor.stride()]
    _call_on_bases(*others, bases, views)


torch.library.define("attnjit::call", f"({_ARGUMENTS}, Tensor(a!)[] written) -> ()")
torch.library.impl("attnjit::call", "CompositeImplicitAutograd", _call)

_found = threading.local()


def _storage_of(node: Any) -> int | None:
    value = node.meta.get("example_value") if isinstance(node, torch.fx.Node) else None
    value = value[0] if isinstance(value, tuple | list) and value else value
    return value.untyped_storage()._cdata if isinstance(value, torch.Tensor) else None


def _look_for_shared_inputs(context: Any) -> None:
    """Runs inside torch.compile, which shows it the graph so far."""
    roots = set()
    for proxy in context.get_local("written").as_proxy():
        node = proxy.node
        while node.args and _storage_of(node.args[0]) == _storage_of(node):
            node = node.args[0]
        roots.add(node)
    _found.shared_inputs = len(roots) > len({_storage_of(root) for root in roots})


@torch.compiler.assume_constant_result
def _found_shared_inputs() -> bool:
    return bool(_found.__dict__.pop("shared_inputs", False))


@torch.compiler.disable
def _write_views_of_one_buffer_outside_the_graph(*arguments: Any) -> None:
    _launch(*arguments)


def trace_call(
    handle: str,
    scheduler: str,
    method: str,
    batch: Mapping[str, Any],
    args: Mapping[str, Any],
    numbers: Sequence[int | None],
) -> None:
    if torch.jit.is_tracing():
        raise UnsupportedError(f"torch.jit.trace would drop {method}, which writes in place; use torch.export")
    tables = [name for name in batch if batch[name] is not None]
    read_names = [name for name in args if args[name] is not None and name not in _WRITTEN[method]]
    written_names = [name for name in args if args[name] is not None and name in _WRITTEN[method]]
    written = [args[name] for name in written_names]
    comptime(_look_for_shared_inputs)
    call = _write_views_of_one_buffer_outside_the_graph if _found_shared_inputs() else torch.ops.attnjit.call
    call(
        handle,
        scheduler,
        method,
        [_ABSENT if number is None else number for number in numbers],
        " ".join(tables),
        [batch[name] for name in tables],
        " ".join(read_names + written_names),
        [scalar_as_tensor(name, args[name]) for name in read_names],
        written,
    )
