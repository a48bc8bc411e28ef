"""Importing this module makes `attn_implementation="attnjit"` available in Hugging Face transformers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from transformers import AttentionInterface, AttentionMaskInterface, masking_utils

from . import _functional, _operators
from ._errors import UnsupportedError

_KEY_PADDING = "keep[request * keep_stride[0] + kv_pos] != 0"
# Arguments of some models' attention that would change the result.
_REFUSED = ("position_bias", "head_mask", "indices", "block_indices", "cache", "output_attentions")


@dataclass
class LayerMask:
    """Stands in for the 4D mask tensor: the arguments of `attnjit.attention` that say the same."""

    options: dict[str, Any]
    tensors: dict[str, torch.Tensor] = field(default_factory=dict)
    hook_tensors: dict[str, torch.Tensor] = field(default_factory=dict)
    ndim: int = 4  # Tells transformers that the mask is prepared already.


def _from_booleans(visible: torch.Tensor) -> LayerMask:
    """Packs a `[batch, 1, queries, keys]` mask into a custom mask."""
    flat = visible.flatten(1).to(torch.uint8)
    octets = torch.nn.functional.pad(flat, (0, -flat.shape[1] % 8)).unflatten(1, (-1, 8))
    packed = (octets << torch.arange(8, dtype=torch.uint8, device=flat.device)).sum(2, dtype=torch.uint8)
    offsets = torch.arange(packed.shape[0] + 1, dtype=torch.int32, device=flat.device) * packed.shape[1]
    return LayerMask(
        {"mask": {"causal": False, "custom": True}}, {"mask_bits": packed.flatten(), "mask_indptr": offsets}
    )


def _built_in_rule(mask_function: Callable[..., Any], given: dict[str, Any]) -> dict[str, Any] | None:
    """The spec's `mask` that equals the function, if there is one."""
    if mask_function is masking_utils.causal_mask_function:
        return {"causal": True}
    if mask_function is masking_utils.bidirectional_mask_function:
        return {"causal": False}
    # A window's function is a closure. transformers allows the causal skip only if nothing else is mixed into it.
    size, config = given.get("local_size"), given.get("config")
    sliding = size == getattr(config, "sliding_window", None) and size != getattr(config, "attention_chunk_size", None)
    return {"window": size} if size and sliding and given.get("allow_is_causal_skip") else None


def _can_read_values(tensor: torch.Tensor) -> bool:
    return not torch.compiler.is_compiling() and not (tensor.is_cuda and torch.cuda.is_current_stream_capturing())


def make_mask(
    batch_size: int,
    q_length: int,
    kv_length: int,
    q_offset: int | torch.Tensor = 0,
    kv_offset: int = 0,
    mask_function: Callable[..., Any] = masking_utils.causal_mask_function,
    attention_mask: torch.Tensor | LayerMask | None = None,
    device: torch.device | str = "cpu",
    **kwargs: Any,
) -> LayerMask:
    """Runs once for each forward pass and kind of layer."""
    if isinstance(attention_mask, LayerMask):
        return attention_mask
    rule = _built_in_rule(mask_function, kwargs)
    if rule is None:
        kwargs.update(allow_is_causal_skip=False, allow_is_bidirectional_skip=False)
        sizes = (batch_size, q_length, kv_length, q_offset, kv_offset)
        return _from_booleans(masking_utils.sdpa_mask(*sizes, mask_function, attention_mask, device=device, **kwargs))

    def ints(count: int, value: int | torch.Tensor) -> torch.Tensor:
        return (torch.zeros(count, dtype=torch.int32, device=device) + value).int()

    # A static cache has unused rows after the last query's key.
    used = q_offset + q_length - kv_offset if rule.get("causal", True) else kv_length
    mask = LayerMask({"mask": rule}, {"q_lens": ints(batch_size, q_length), "kv_lens": ints(batch_size, used)})
    if attention_mask is not None:
        keep = masking_utils.prepare_padding_mask(attention_mask, kv_length, kv_offset)
        keep = keep[:, kv_offset : kv_offset + kv_length].expand(batch_size, -1)
        if not (_can_read_values(keep) and keep.all()):
            mask.options["mask_mod"] = _KEY_PADDING
            mask.hook_tensors = {"keep": keep.to(torch.uint8).contiguous(), "keep_stride": ints(1, kv_length)}
    return mask


def _layer_mask(module: torch.nn.Module, mask: Any, shape: tuple[int, ...], given: dict[str, Any]) -> LayerMask:
    if isinstance(mask, LayerMask):
        return mask
    if mask is None:
        causal = getattr(module, "is_causal", True) if given.get("is_causal") is None else given["is_causal"]
        if given.get("sliding_window") and not causal:
            raise UnsupportedError("sliding_window was given for a bidirectional layer with no attention_mask")
        return LayerMask({"mask": {"causal": bool(causal), "window": given.get("sliding_window")}})
    if mask.dtype != torch.bool or mask.ndim != 4 or mask.shape[1] != 1:
        raise UnsupportedError(
            f"attention_mask is {mask.dtype} {list(mask.shape)}; attnjit takes a [batch, keys] padding mask, or a "
            "boolean [batch, 1, queries, keys] mask"
        )
    return _from_booleans(mask[..., : shape[-1]].expand(shape))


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
    if query.dtype not in (torch.float16, torch.bfloat16):
        raise UnsupportedError(f"the model computes in {query.dtype}; load it as torch.bfloat16 or torch.float16")
    for name in _REFUSED:
        if kwargs.get(name) is not None and kwargs[name] is not False:
            raise UnsupportedError(f'{name} was given, which attnjit cannot honour; use attn_implementation="eager"')
    mask = _layer_mask(module, attention_mask, (query.shape[0], 1, query.shape[2], key.shape[2]), kwargs)
    if kwargs.get("cu_seq_lens_q") is not None and "mask_bits" not in mask.tensors and len(kwargs["cu_seq_lens_q"]) > 2:
        raise UnsupportedError("cu_seq_lens_q was given; pack sequences with position_ids and use_cache=False")

    q, k, v = (x.transpose(1, 2) if x.stride(3) == 1 else x.transpose(1, 2).contiguous() for x in (query, key, value))
    given = {
        **mask.options,
        **{name: tensor.to(q.device) for name, tensor in mask.tensors.items()},
        "tensors": {name: tensor.to(q.device) for name, tensor in mask.hook_tensors.items()},
        "scale": scaling,
        "softcap": softcap,
        "sinks": None if s_aux is None else s_aux.float(),
    }
    options, tensors = _functional.split_arguments(q, k, v, given)
    # The operator lets a forward pass outside no_grad() succeed, and refuses only a backward pass.
    traced = torch.compiler.is_compiling() or torch.is_grad_enabled()
    return (_operators.attend if traced else _functional.attend)(options, tensors)[0], None


AttentionInterface.register("attnjit", attention_forward)
AttentionMaskInterface.register("attnjit", make_mask)
