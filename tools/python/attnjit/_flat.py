"""Tensors under flat names, as the binding and the torch operators take them."""

from collections.abc import Mapping, Sequence
from typing import Any

from ._arguments import Tensor


def prefixed(prefix: str, tensors: Mapping[str, Any] | None) -> dict[str, Any]:
    return {f"{prefix}.{name}": tensor for name, tensor in (tensors or {}).items()}


def unprefixed(prefix: str, flat: Mapping[str, Any]) -> dict[str, Any]:
    return {name.removeprefix(f"{prefix}."): tensor for name, tensor in flat.items() if name.startswith(f"{prefix}.")}


def with_hook_inputs(
    args: Mapping[str, Any], tensors: Mapping[str, Any] | None, scalars: Mapping[str, Any] | None
) -> Mapping[str, Any]:
    return {**args, **prefixed("tensors", tensors), **prefixed("scalars", scalars)} if tensors or scalars else args


def flatten_parts(parts: Sequence[tuple[Tensor, Tensor]]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for index, (out, lse) in enumerate(parts):
        flat.update({f"parts.{index}.out": out, f"parts.{index}.lse": lse})
    return flat


def named(names: str, tensors: Sequence[Any]) -> dict[str, Any]:
    """Pairs an operator's list of tensors with its string of names."""
    return dict(zip(names.split(), tensors, strict=True))
