"""Importing this module makes `attn_implementation="attnjit"` available in Hugging Face transformers."""

from __future__ import annotations

import functools
import inspect
import sys
from typing import Any, NoReturn

import torch
from transformers import AttentionInterface, AttentionMaskInterface, PreTrainedModel

from . import _adapt, _eager, _functional, _operators, _torch
from ._errors import SpecError, UnsupportedError
from ._layer_mask import LayerMask, from_booleans, make_mask

__all__ = ["LayerMask", "attention_forward", "make_mask"]

# Arguments of some models' attention that would change the result.
_REFUSED = ("position_bias", "head_mask", "indices", "block_indices", "cache", "output_attentions")
_HONOURED = ("is_causal", "sliding_window")


@functools.cache
def _eager_parameters(module_name: str) -> tuple[str, ...]:
    eager = getattr(sys.modules.get(module_name), "eager_attention_forward", None)
    return tuple(inspect.signature(eager).parameters) if eager else ()


@torch.compiler.assume_constant_result
def _refused_arguments(module_name: str) -> tuple[str, ...]:
    """The known ones, and whatever else the model's own eager attention takes."""
    return (*_REFUSED, *(name for name in _eager_parameters(module_name) if name not in _HONOURED))


def _layer_mask(module: torch.nn.Module, mask: Any, query: torch.Tensor, keys: int, given: dict[str, Any]) -> LayerMask:
    if isinstance(mask, LayerMask):
        return mask
    shape = (query.shape[0], 1, query.shape[2], keys)
    if mask is None:
        # Eager attention hides nothing without a mask, so neither does a layer that does not say that it is causal.
        causal = getattr(module, "is_causal", False) if given.get("is_causal") is None else given["is_causal"]
        if given.get("sliding_window") and not causal:
            raise UnsupportedError("sliding_window was given for a bidirectional layer with no attention_mask")
        return LayerMask(shape, query.dtype, {"causal": bool(causal), "window": given.get("sliding_window")})
    if not isinstance(mask, torch.Tensor):
        raise UnsupportedError(f"attention_mask is a {type(mask).__name__}; attnjit takes a tensor")
    if mask.dtype != torch.bool or mask.ndim != 4 or mask.shape[1] != 1:
        raise UnsupportedError(
            f"attention_mask is {mask.dtype} {list(mask.shape)}, and attnjit has no additive or per-head masks; it "
            "takes a [batch, keys] padding mask, or a boolean [batch, 1, queries, keys] mask"
        )
    return from_booleans(mask[..., :keys], shape, query.dtype)


def attention_forward(
    module: torch.nn.Module,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: torch.Tensor | LayerMask | None,
    dropout: float = 0.0,
    scaling: float | None = None,
    softcap: float | None = None,
    s_aux: torch.Tensor | None = None,
    **kwargs: Any,
) -> tuple[torch.Tensor, None]:
    """Takes `[batch, heads, tokens, channels]`, and returns `[batch, tokens, heads, channels]`."""
    if dropout:
        raise UnsupportedError(f"dropout is {dropout}, and attnjit has none; call model.eval()")
    for name in _refused_arguments(type(module).__module__):
        if kwargs.get(name) is not None and kwargs[name] is not False:
            raise UnsupportedError(f'{name} was given, which attnjit cannot honour; use attn_implementation="eager"')
    if query.ndim != 4 or key.ndim != 4 or key.shape[0] != query.shape[0]:
        raise UnsupportedError(f"query is {list(query.shape)} and key {list(key.shape)}; expected one 4D batch")
    q, k, v = (_adapt.autocast(x).transpose(1, 2) for x in (query, key, value))
    if q.dtype not in (torch.float16, torch.bfloat16):
        raise UnsupportedError(f"the model computes in {q.dtype}; load it as torch.bfloat16 or torch.float16")
    given = _layer_mask(module, attention_mask, query, key.shape[2], kwargs).arguments(query, key)
    if kwargs.get("cu_seq_lens_q") is not None and "mask_bits" not in given and len(kwargs["cu_seq_lens_q"]) > 2:
        raise UnsupportedError("cu_seq_lens_q was given; pack sequences with position_ids and use_cache=False")

    options, tensors = _functional.split_arguments(
        q, k, v, {**given, "scale": scaling, "softcap": softcap, "sinks": s_aux}
    )
    # The operator lets a forward pass outside no_grad() succeed, and refuses only a backward pass.
    traced = torch.is_grad_enabled() or _torch.needs_operator(tensors.values())
    try:
        return (_operators.attend if traced else _eager.attend)(options, tensors)[0], None
    except SpecError as error:
        raise UnsupportedError(f"attnjit has no kernel for this layer: {error}") from error


def _refuse_own_classes(*args: Any, **kwargs: Any) -> NoReturn:
    raise UnsupportedError(
        "this model has attention classes of its own, and does not call transformers' attention interface; use "
        'attn_implementation="eager"'
    )


_choose_implementation = PreTrainedModel.get_correct_attn_implementation


@functools.wraps(_choose_implementation)
def _choose_and_enter_tables(model: Any, *args: Any, **kwargs: Any) -> Any:
    """Some models look their class up by the implementation's name, which would end in a bare KeyError."""
    chosen = _choose_implementation(model, *args, **kwargs)
    for kind in type(model).__mro__ if chosen == "attnjit" else ():
        for name, table in getattr(sys.modules.get(kind.__module__), "__dict__", {}).items():
            if name.endswith("_ATTENTION_CLASSES") and isinstance(table, dict):
                table.setdefault("attnjit", _refuse_own_classes)
    return chosen


PreTrainedModel.get_correct_attn_implementation = _choose_and_enter_tables
AttentionInterface.register("attnjit", attention_forward)
AttentionMaskInterface.register("attnjit", make_mask)
