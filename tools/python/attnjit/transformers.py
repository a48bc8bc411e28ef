"""Importing this module makes `attn_implementation="attnjit"` available in Hugging Face transformers."""

from __future__ import annotations

import functools
import inspect
import sys
from typing import Any, NoReturn

import torch
from transformers import AttentionInterface, AttentionMaskInterface, PreTrainedModel

from . import _adapt, _continuous_batching, _functional, _sparse_layers
from . import _operators as _operators  # Registers them.
from ._errors import SpecError, UnsupportedError
from ._layer_mask import LayerMask
from ._make_mask import make_mask
from ._mask_rule import Rule, Shape, as_bits

__all__ = ["LayerMask", "attention_forward", "make_mask"]

# Arguments of some models' attention that would change the result.
_REFUSED = ("head_mask", "output_attentions")
_HONOURED = ("is_causal", "sliding_window", "indices", "block_indices")


@functools.cache
def _eager_parameters(module_name: str) -> tuple[str, ...]:
    eager = getattr(sys.modules.get(module_name), "eager_attention_forward", None)
    return tuple(inspect.signature(eager).parameters) if eager else ()


@torch.compiler.assume_constant_result
def _refused_arguments(module_name: str) -> tuple[str, ...]:
    """The known ones, and whatever else the model's own eager attention takes."""
    return (*_REFUSED, *(name for name in _eager_parameters(module_name) if name not in _HONOURED))


def _fitted(name: str, tensor: torch.Tensor, shape: tuple[int, ...]) -> torch.Tensor:
    """A tensor that eager attention would add to scores of that shape, in four dimensions."""
    fitted = tensor[(None,) * (4 - tensor.ndim)][..., : shape[3]]
    if fitted.ndim > 4 or any(size not in (1, wanted) for size, wanted in zip(fitted.shape, shape, strict=True)):
        raise UnsupportedError(f"{name} was made for {list(tensor.shape)}, and a layer needs {list(shape)}")
    return fitted


@torch.compiler.assume_constant_result
def _is_eager_only(module_name: str) -> bool:
    """Whether no other back end has ever read the `is_causal` of these layers, which may then be wrong."""
    defined = vars(sys.modules[module_name]).values() if _eager_parameters(module_name) else ()
    models: list[Any] = [each for each in defined if isinstance(each, type) and issubclass(each, PreTrainedModel)]
    return bool(models) and not any(model._supports_sdpa or model._supports_flash_attn for model in models)


def _rule_for_no_mask(module: torch.nn.Module, given: dict[str, Any]) -> Rule:
    """Eager attention hides nothing without a mask, so neither does a layer that does not say that it is causal."""
    causal = given.get("is_causal")
    if causal is None:
        causal = getattr(module, "is_causal", False) and not _is_eager_only(type(module).__module__)
    if given.get("sliding_window") and not causal:
        raise UnsupportedError("sliding_window was given for a bidirectional layer with no attention_mask")
    return Rule({"causal": bool(causal), "window": given.get("sliding_window")})


def _serves(mask: LayerMask, shape: Shape) -> bool:
    """Whether its rule holds for a layer, which may have other queries than it was made for."""
    if mask.tensor is not None or mask.shape == shape:
        return mask.tensor is None
    fits_keys = not mask.rule.tensors or (mask.shape[0] in (1, shape[0]) and mask.shape[3] == shape[3])
    return mask.rule.has_equal_rows() and fits_keys


def _mask_arguments(mask: Any, query: torch.Tensor, keys: int, indices: torch.Tensor | None) -> dict[str, Any]:
    batch, heads, queries, _ = query.shape
    shape = (batch, 1, queries, keys)
    if isinstance(mask, LayerMask):
        mask = mask.rule if _serves(mask, shape) else mask.as_tensor()
    if isinstance(mask, Rule):
        if indices is None:
            return mask.arguments(shape, query.device)
        mask = mask.visible(shape, query.device)
    if not isinstance(mask, torch.Tensor) or not (mask.is_floating_point() or mask.dtype == torch.bool):
        kind = mask.dtype if isinstance(mask, torch.Tensor) else type(mask).__name__
        raise UnsupportedError(f"a layer's attention_mask is {kind}; attnjit takes a boolean or an additive tensor")
    mask = _fitted("the attention mask", mask.to(query.device), (batch, heads, queries, keys))
    if indices is not None:
        mask = _sparse_layers.only_listed(mask, indices, keys)
    if mask.dtype == torch.bool and mask.shape[1] == 1:
        return as_bits(mask.expand(shape)).arguments(shape, query.device)
    return {"mask": {"causal": False}, "bias": mask if mask.is_floating_point() else mask.to(query.dtype).log()}


def _keep_sequences_apart(given: dict[str, Any], offsets: torch.Tensor, q: torch.Tensor, k: torch.Tensor) -> None:
    """For the `cu_seq_lens_q` of sequences that are packed into one row."""
    if q.shape[0] != 1 or q.shape[1] != k.shape[1]:
        raise UnsupportedError(
            "cu_seq_lens_q was given, which attnjit takes for one row of sequences with no past keys"
        )
    offsets = offsets.to(q.device)
    tokens = torch.arange(q.shape[1], dtype=offsets.dtype, device=q.device)
    owners = torch.searchsorted(offsets[1:-1].contiguous(), tokens, right=True)
    first, end = offsets[owners][None], offsets[owners + 1][None]
    if "key_ranges" in given:
        first, end = first.maximum(given["key_ranges"][..., 0]), end.minimum(given["key_ranges"][..., 1])
    given["key_ranges"] = torch.stack([first, end], -1)


def _batch_arguments(
    module: torch.nn.Module, mask: Any, query: torch.Tensor, keys: int, kwargs: dict[str, Any]
) -> dict[str, Any]:
    """Which keys each query of a padded batch sees."""
    blocks = kwargs.get("block_indices")
    if mask is None:
        mask = _rule_for_no_mask(module, kwargs) if blocks is None else _sparse_layers.rule_beside_blocks(kwargs, keys)
    given = _mask_arguments(mask, query, keys, kwargs.get("indices"))
    return given if blocks is None else {**given, **_sparse_layers.block_lists(module.config, blocks)}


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
    position_bias: torch.Tensor | None = None,
    **kwargs: Any,
) -> tuple[torch.Tensor, None]:
    """Takes `[batch, heads, tokens, channels]`, and returns `[batch, tokens, heads, channels]`."""
    if dropout:
        raise UnsupportedError(f"dropout is {dropout}, and attnjit has none; call model.eval()")
    for name in _refused_arguments(type(module).__module__):
        if kwargs.get(name) is not None and kwargs[name] is not False:
            raise UnsupportedError(f'{name} was given, which attnjit cannot honour; use attn_implementation="eager"')
    if kwargs.get("cache") is not None and "write_index" not in kwargs:
        raise UnsupportedError("cache was given, which attnjit takes only from continuous batching")
    if "write_index" in kwargs and (kwargs.get("indices") is not None or kwargs.get("block_indices") is not None):
        raise UnsupportedError(
            "a sparse layer's indices were given, which attnjit does not take in continuous batching"
        )
    if query.ndim != 4 or key.ndim != 4 or key.shape[0] != query.shape[0]:
        raise UnsupportedError(f"query is {list(query.shape)} and key {list(key.shape)}; expected one 4D batch")
    q, k, v = (_adapt.autocast(x).transpose(1, 2) for x in (query, key, value))
    if q.dtype not in (torch.float16, torch.bfloat16):
        raise UnsupportedError(f"the model computes in {q.dtype}; load it as torch.bfloat16 or torch.float16")
    try:
        if "write_index" in kwargs:
            given = _continuous_batching.arguments(module, q[0], k[0], v[0], kwargs)
        else:
            given = {"q": q, "k": k, "v": v, **_batch_arguments(module, attention_mask, query, key.shape[2], kwargs)}
            if kwargs.get("cu_seq_lens_q") is not None and len(kwargs["cu_seq_lens_q"]) > 2:
                _keep_sequences_apart(given, kwargs["cu_seq_lens_q"], q, k)
        if position_bias is not None:
            bias = _fitted("position_bias", position_bias, (*query.shape[:3], key.shape[2]))
            given["bias"] = given["bias"] + bias if "bias" in given else bias
        out = _attend(**given, scale=scaling, softcap=softcap, sinks=s_aux)
    except SpecError as error:
        raise UnsupportedError(f"attnjit has no kernel for this layer: {error}") from error
    return out.view(*q.shape[:3], out.shape[-1]), None


def _attend(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, **given: Any) -> torch.Tensor:
    return _functional.attend(q, k, v, given, with_lse=False, allows_autograd=True)[0]


def _paged_attention_forward(*args: Any, **kwargs: Any) -> tuple[torch.Tensor, None]:
    if "write_index" not in kwargs:  # transformers has made no mask for this name.
        raise UnsupportedError(
            '"paged|attnjit" serves continuous batching; use attn_implementation="attnjit" outside it'
        )
    return attention_forward(*args, **kwargs)


def _refuse_own_classes(*args: Any, **kwargs: Any) -> NoReturn:
    raise UnsupportedError(
        "this model has attention classes of its own, and does not call transformers' attention interface; use "
        'attn_implementation="eager"'
    )


_choose_implementation = PreTrainedModel.get_correct_attn_implementation


@functools.wraps(_choose_implementation)
def _choose_and_adapt_classes(model: Any, *args: Any, **kwargs: Any) -> Any:
    """Some models look their class up by the implementation's name, which would end in a bare KeyError."""
    chosen = _choose_implementation(model, *args, **kwargs)
    for kind in type(model).__mro__ if chosen == "attnjit" else ():
        for name, defined in getattr(sys.modules.get(kind.__module__), "__dict__", {}).items():
            if name.endswith("_ATTENTION_CLASSES") and isinstance(defined, dict):
                defined.setdefault("attnjit", _refuse_own_classes)
            elif name == "MiniMaxM3VLAttention":
                _sparse_layers.pass_counts_on(defined)
    return chosen


PreTrainedModel.get_correct_attn_implementation = _choose_and_adapt_classes
AttentionInterface.register("attnjit", attention_forward)
AttentionInterface.register(_continuous_batching.PAGED_NAME, _paged_attention_forward)
AttentionMaskInterface.register("attnjit", make_mask)
_continuous_batching.enrol()
