"""The back end's mask function: it finds the cheapest rule that equals what transformers asks for."""

from __future__ import annotations

import contextlib
import functools
import inspect
import re
import sys
from collections.abc import Callable
from typing import Any

import torch
from transformers import masking_utils

from ._errors import UnsupportedError
from ._layer_mask import LayerMask
from ._mask_rule import Rule, can_look_at, from_rows, has_holes, ranges_of


def _made_alike(one: Any, other: Any) -> bool:
    """Whether two closures have the same code and hold the same values."""
    if isinstance(one, tuple) and isinstance(other, tuple):
        return len(one) == len(other) and all(map(_made_alike, one, other))
    if not hasattr(one, "__code__") or not hasattr(other, "__code__"):
        return type(one) is type(other) is int and one == other
    held = (tuple(cell.cell_contents for cell in function.__closure__ or ()) for function in (one, other))
    return one.__code__ is other.__code__ and _made_alike(*held)


def _built_in_mask(mask_function: Callable[..., Any], ends_align: bool, given: dict[str, Any]) -> dict[str, Any] | None:
    """The spec's `mask` that equals the function, if there is one."""
    if mask_function is masking_utils.causal_mask_function:
        return {"causal": True}
    if mask_function is masking_utils.bidirectional_mask_function:
        return {"causal": False}
    size, config = given.get("local_size"), given.get("config")
    if not size:
        return None
    if torch.compiler.is_compiling():
        # It cannot look into a closure. transformers allows a skip only if nothing is mixed into a window.
        sliding = size == getattr(config, "sliding_window", None) != getattr(config, "attention_chunk_size", None)
        one_sided = sliding and given.get("allow_is_causal_skip")
        two_sided = sliding and given.get("allow_is_bidirectional_skip")
    else:
        one_sided = _made_alike(mask_function, masking_utils.sliding_window_causal_mask_function(size))
        two_sided = _made_alike(mask_function, masking_utils.sliding_window_bidirectional_mask_function(size))
    if two_sided and ends_align:
        return {"causal": False, "window": size + 1, "window_right": size}
    return {"window": size} if one_sided else None


def _add_padding(rule: Rule, attention_mask: torch.Tensor, seen: int | torch.Tensor, offset: int, keys: int) -> None:
    """It looks at all `seen` keys, also those that a window has passed, and not at the rows that a static cache has yet
    to fill. So every step of a generation gets the same kernels."""
    attention_mask, can_look = attention_mask.bool(), can_look_at(attention_mask)
    if not keys or (can_look and attention_mask.shape[1] >= seen and attention_mask[:, :seen].all()):
        return
    keep = masking_utils.prepare_padding_mask(attention_mask, keys, offset)[:, offset : offset + keys]
    rule.tensors["key_ranges"] = ranges_of(keep)[:, None]
    if not can_look or has_holes(attention_mask):
        rule.keep = keep


@functools.cache
def _model_source(config_module: str) -> str:
    with contextlib.suppress(KeyError, OSError, TypeError):
        return inspect.getsource(sys.modules[config_module.replace(".configuration_", ".modeling_")])
    return ""


@torch.compiler.assume_constant_result
def _needs_of_model(config_module: str) -> tuple[bool, bool]:
    """What no object can tell when it is used: whether the model's code takes any mask for boolean, and whether it
    passes over one that is no tensor."""
    source = _model_source(config_module)
    return "mask.logical_not()" in source, re.search(r"isinstance\(\w*mask, torch\.Tensor", source) is not None


def make_mask(
    batch_size: int,
    q_length: int,
    kv_length: int,
    q_offset: int | torch.Tensor = 0,
    kv_offset: int = 0,
    mask_function: Callable[..., Any] = masking_utils.causal_mask_function,
    attention_mask: torch.Tensor | LayerMask | None = None,
    device: torch.device | str = "cpu",
    dtype: torch.dtype = torch.float32,
    **kwargs: Any,
) -> LayerMask | torch.Tensor:
    """Runs once for each forward pass and kind of layer."""
    if isinstance(attention_mask, LayerMask):
        return attention_mask
    if attention_mask is not None and attention_mask.ndim != 2:
        raise UnsupportedError(f"attention_mask has shape {list(attention_mask.shape)}; expected [batch, keys], or 4D")

    def rows(first: int, count: int) -> torch.Tensor:
        options = {**kwargs, "allow_is_causal_skip": False, "allow_is_bidirectional_skip": False, "device": device}
        sizes = (batch_size, count, kv_length, q_offset + first, kv_offset)
        return masking_utils.sdpa_mask(*sizes, mask_function, attention_mask, **options)

    shape, last_key = (batch_size, 1, q_length, kv_length), q_offset + q_length - kv_offset
    built_in = _built_in_mask(mask_function, not isinstance(last_key, torch.Tensor) and last_key == kv_length, kwargs)
    if built_in is None:
        rule = from_rows(shape, rows)
    else:
        used = last_key if built_in.get("causal", True) else kv_length  # A static cache has unused rows.
        rule = Rule(built_in)
        if built_in.get("causal", True):
            rule.tensors["kv_lens"] = (torch.zeros(batch_size, dtype=torch.int32, device=device) + used).int()
        if attention_mask is not None:
            _add_padding(rule, attention_mask, used + kv_offset, kv_offset, kv_length)

    needs_booleans, needs_tensor = _needs_of_model(type(kwargs.get("config")).__module__)
    numbered = torch.empty(0, device=device).device  # "cuda" does not equal a tensor's "cuda:0".
    mask = LayerMask(shape, torch.bool if needs_booleans else dtype, numbered, rule)
    return mask.as_tensor() if needs_tensor else mask
