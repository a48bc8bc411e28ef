"""What transformers gets from the back end in place of a 4D mask tensor."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NoReturn

import torch
from transformers import masking_utils

from ._errors import UnsupportedError
from ._torch import needs_operator

_KEY_PADDING = "keep[request * keep_stride[0] + kv_pos] != 0"


class MaskUnsupportedError(UnsupportedError, AttributeError):
    """Also an AttributeError, so that `hasattr` works."""


def _refuse_reading(how: str) -> NoReturn:
    raise MaskUnsupportedError(
        f"the model's own code reads its attention mask as a tensor ({how}), and attnjit keeps only the mask's rule; "
        'use attn_implementation="eager"'
    )


def _refuse_operator(*operands: Any) -> NoReturn:
    _refuse_reading("with an operator")


@dataclass(eq=False)
class LayerMask:
    """The arguments of `attnjit.attention` that say the same as a mask of this shape."""

    shape: tuple[int, int, int, int]  # [batch, 1, queries, keys]
    dtype: torch.dtype  # Of the additive mask that eager attention would get.
    rule: dict[str, Any]
    tensors: dict[str, torch.Tensor] = field(default_factory=dict)
    padding: dict[str, torch.Tensor] = field(default_factory=dict)  # What the hook for padded keys reads.
    ndim: int = 4  # Tells transformers that the mask is prepared already.

    def arguments(self, query: torch.Tensor, key: torch.Tensor) -> dict[str, Any]:
        """For a layer's `[batch, heads, tokens, channels]`, which the mask must fit as it would by broadcasting."""
        wanted = (query.shape[0], 1, query.shape[2], key.shape[2])
        mask = self if self.shape == wanted else self._broadcast(wanted)
        given: dict[str, Any] = {"mask": mask.rule, **{name: x.to(query.device) for name, x in mask.tensors.items()}}
        if mask.padding:
            given["mask_mod"] = _KEY_PADDING
            given["tensors"] = {name: x.to(query.device) for name, x in mask.padding.items()}
        return given

    def _broadcast(self, wanted: tuple[int, int, int, int]) -> LayerMask:
        if self._has_equal_rows() and not self.padding:
            return LayerMask(wanted, self.dtype, self.rule)
        if self._has_equal_rows() and self.shape[0] in (1, wanted[0]) and self.shape[3] == wanted[3]:
            keep = self.padding["keep"].expand(wanted[0], -1)
            return LayerMask(wanted, self.dtype, self.rule, padding={**self.padding, "keep": keep})
        if self.rule.get("custom"):
            return from_booleans(self._unpacked(), wanted, self.dtype)
        raise _misfit(self.shape, wanted)

    def _has_equal_rows(self) -> bool:
        return self.rule == {"causal": False}

    def _unpacked(self) -> torch.Tensor:
        batch, _, queries, keys = self.shape
        packed = self.tensors["mask_bits"].view(batch, -1, 1)
        bits = packed >> torch.arange(8, dtype=torch.uint8, device=packed.device) & 1
        return bits.flatten(1)[:, : queries * keys].reshape(self.shape).bool()

    def to(self, *args: Any, **kwargs: Any) -> LayerMask:
        """Each layer moves what it needs to its own device."""
        return self

    def contiguous(self) -> LayerMask:
        return self

    def repeat(self, *counts: Any) -> torch.Tensor | None:
        """The additive tensor itself. A pooling head, such as SigLIP 2's, repeats it for torch's own attention."""
        if not self._has_equal_rows():
            _refuse_reading("repeat")
        additive = torch.zeros(self.shape, dtype=self.dtype, device=self.tensors["kv_lens"].device)
        if self.padding:
            additive.masked_fill_(self.padding["keep"][:, None, None] == 0, torch.finfo(self.dtype).min)
        return additive.repeat(*counts)

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        _refuse_reading(name)

    @classmethod
    def __torch_function__(cls, function: Any, *ignored: Any, **also_ignored: Any) -> NoReturn:
        _refuse_reading(function.__name__)

    __getitem__ = __setitem__ = __neg__ = __invert__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse_operator
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = _refuse_operator
    __and__ = __rand__ = __or__ = __ror__ = __eq__ = __ne__ = _refuse_operator
    __hash__ = object.__hash__


def _misfit(shape: Any, wanted: Any) -> UnsupportedError:
    return UnsupportedError(
        f"the attention mask was made for {list(shape)}, and a layer needs {list(wanted)}; attnjit cannot follow a "
        'model that adds queries or keys of its own, so use attn_implementation="eager"'
    )


def from_booleans(visible: torch.Tensor, shape: tuple[int, int, int, int], dtype: torch.dtype) -> LayerMask:
    """Packs a mask that broadcasts to `shape` into a custom mask."""
    if any(size not in (1, wanted) for size, wanted in zip(visible.shape, shape, strict=True)):
        raise _misfit(visible.shape, shape)
    flat = visible.expand(shape).flatten(1).to(torch.uint8)
    octets = torch.nn.functional.pad(flat, (0, -flat.shape[1] % 8)).unflatten(1, (-1, 8))
    packed = (octets << torch.arange(8, dtype=torch.uint8, device=flat.device)).sum(2, dtype=torch.uint8)
    offsets = torch.arange(packed.shape[0] + 1, dtype=torch.int32, device=flat.device) * packed.shape[1]
    return LayerMask(
        shape, dtype, {"causal": False, "custom": True}, {"mask_bits": packed.flatten(), "mask_indptr": offsets}
    )


def _made_alike(one: Any, other: Any) -> bool:
    """Whether two closures have the same code and hold the same values."""
    if isinstance(one, tuple) and isinstance(other, tuple):
        return len(one) == len(other) and all(map(_made_alike, one, other))
    if not hasattr(one, "__code__") or not hasattr(other, "__code__"):
        return type(one) is type(other) is int and one == other
    held = (tuple(cell.cell_contents for cell in function.__closure__ or ()) for function in (one, other))
    return one.__code__ is other.__code__ and _made_alike(*held)


def _built_in_rule(mask_function: Callable[..., Any], given: dict[str, Any]) -> dict[str, Any] | None:
    """The spec's `mask` that equals the function, if there is one."""
    if mask_function is masking_utils.causal_mask_function:
        return {"causal": True}
    if mask_function is masking_utils.bidirectional_mask_function:
        return {"causal": False}
    size, config = given.get("local_size"), given.get("config")
    if not size:
        return None
    if torch.compiler.is_compiling():
        # It cannot look into a closure. transformers allows the causal skip only if nothing is mixed into a window.
        sliding = size == getattr(config, "sliding_window", None) and size != getattr(
            config, "attention_chunk_size", None
        )
        return {"window": size} if sliding and given.get("allow_is_causal_skip") else None
    is_window = _made_alike(mask_function, masking_utils.sliding_window_causal_mask_function(size))
    return {"window": size} if is_window else None


def _may_hide_keys(attention_mask: torch.Tensor, keys: int | torch.Tensor) -> bool:
    """Whether any of the sequence's first keys is padding. Counting those that a window has passed, and not the rows
    that a static cache has yet to fill, gives every step of a generation the same answer and so the same kernels."""
    if needs_operator([attention_mask]) or (attention_mask.is_cuda and torch.cuda.is_current_stream_capturing()):
        return True
    return not (attention_mask.shape[1] >= keys and attention_mask[:, :keys].all())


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
) -> LayerMask:
    """Runs once for each forward pass and kind of layer."""
    if isinstance(attention_mask, LayerMask):
        return attention_mask
    if attention_mask is not None and attention_mask.ndim != 2:
        raise UnsupportedError(f"attention_mask has shape {list(attention_mask.shape)}; expected [batch, keys], or 4D")
    shape, rule = (batch_size, 1, q_length, kv_length), _built_in_rule(mask_function, kwargs)
    if rule is None:
        kwargs.update(allow_is_causal_skip=False, allow_is_bidirectional_skip=False)
        sizes = (batch_size, q_length, kv_length, q_offset, kv_offset)
        visible = masking_utils.sdpa_mask(*sizes, mask_function, attention_mask, device=device, **kwargs)
        return from_booleans(visible, shape, dtype)

    def ints(count: int, value: int | torch.Tensor) -> torch.Tensor:
        return (torch.zeros(count, dtype=torch.int32, device=device) + value).int()

    # A static cache has unused rows after the last query's key.
    used = q_offset + q_length - kv_offset if rule.get("causal", True) else kv_length
    mask = LayerMask(shape, dtype, rule, {"q_lens": ints(batch_size, q_length), "kv_lens": ints(batch_size, used)})
    if attention_mask is not None and _may_hide_keys(attention_mask, used + kv_offset):
        keep = masking_utils.prepare_padding_mask(attention_mask, kv_length, kv_offset)
        keep = keep[:, kv_offset : kv_offset + kv_length].expand(batch_size, -1)
        mask.padding = {"keep": keep.to(torch.uint8).contiguous(), "keep_stride": ints(1, kv_length)}
    return mask
