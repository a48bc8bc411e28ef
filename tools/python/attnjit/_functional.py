"""One-call attention and merge on torch tensors. They run at once, or as operators where torch must see them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, overload

from . import _adapt, _eager, _fields, _memo, _torch
from ._errors import ArgumentError
from ._flat import flatten_parts, with_hook_inputs
from ._layer import Launch
from ._spec import encode_options

if TYPE_CHECKING:
    from torch import Tensor

_TENSOR_NAMES = (*_fields.attention_inputs(), "k_rope")
_USUAL_LAUNCH = Launch()


def split_arguments(q: Tensor, k: Tensor, v: Tensor | None, given: dict[str, Any]) -> tuple[str, dict[str, Tensor]]:
    """The spec's keys as JSON, and all tensors by name."""
    torch = _torch.loaded()
    tensors = dict(with_hook_inputs({"q": q, "k": k, "v": v}, given.pop("tensors", None), given.pop("scalars", None)))
    tensors.update({name: given.pop(name) for name in _TENSOR_NAMES if name in given})
    if torch is not None and isinstance(q, torch.Tensor):
        tensors = {name: _adapt.as_tensor(name, value, tensors) for name, value in tensors.items()}
    tensors = {name: tensor for name, tensor in tensors.items() if tensor is not None or name in ("q", "k")}
    for name, tensor in tensors.items():
        if torch is None or not isinstance(tensor, torch.Tensor):
            raise TypeError(f"{name} is a {type(tensor).__name__}; expected a torch tensor (a Dispatch takes others)")
        if name in ("q", "k", "v") and tensor.ndim not in (3, 4):
            raise ArgumentError(f"{name} has shape {list(tensor.shape)}; expected [batch,] tokens, heads, channels")
    tensors.update(
        {name: _adapt.autocast(tensors[name]) for name in ("q", "q_rope", "k", "k_rope", "v") if name in tensors}
    )

    rules = {name: given.pop(name) for name in ("causal", "window") if name in given}
    if rules and given.get("mask") is not None:
        raise ArgumentError("mask was given beside causal or window; put those in the mask, or leave it out")
    options = {**given, "mask": rules} if rules else given
    if _torch.is_tracing():
        from . import _operators

        return _operators.encode_options(options), tensors
    return encode_options(options), tensors


def in_plain_terms(q: Tensor, given: dict[str, Any]) -> tuple[dict[str, Any], Launch]:
    """The options with text in place of Python functions, and apart from them those that choose no kernel."""
    if callable(given.get("score_mod")) or callable(given.get("mask_mod")):
        from . import _hook_functions

        given = _hook_functions.as_text(given, q.device)
    if "max_q_len" in given or "max_sms" in given or "splits" in given:
        return given, Launch(*[given.pop(name, None) or 0 for name in ("max_q_len", "max_sms", "splits")])
    return given, _USUAL_LAUNCH


def attend(
    q: Tensor,
    k: Tensor,
    v: Tensor | None,
    given: dict[str, Any],
    with_lse: bool,
    launch: Launch = _USUAL_LAUNCH,
    allows_autograd: bool = False,
) -> tuple[Tensor, Any]:
    """`attention`. With `allows_autograd`, tensors may require grad, and only a backward pass is refused."""
    if "k_rope" in given and not _torch.needs_operator([k]):
        k = _adapt.with_whole_latents({"k": k, "k_rope": given.pop("k_rope")})["k"]
    arguments = {"q": q, "k": k, "v": v, **given}
    if "tensors" in given or "scalars" in given:
        hook_inputs = arguments.pop("tensors", None), arguments.pop("scalars", None)
        arguments = dict(with_hook_inputs(arguments, *hook_inputs))
    key = _memo.signature(arguments)
    if key and (results := _memo.repeat(key, arguments, with_lse, launch)):
        return results

    keys, tensors = split_arguments(q, k, v, given)
    if not allows_autograd:
        _torch.refuse_gradients(tensors.items())
    if (allows_autograd and _torch.loaded().is_grad_enabled()) or _torch.needs_operator(tensors.values()):
        from . import _operators

        return _operators.attend(keys, tensors, launch)
    return _eager.attend(keys, tensors, with_lse, launch, key, arguments)


@overload
def attention(
    q: Tensor, k: Tensor, v: Tensor | None = None, *, return_lse: Literal[False] = False, **options: Any
) -> Tensor: ...
@overload
def attention(
    q: Tensor, k: Tensor, v: Tensor | None = None, *, return_lse: Literal[True], **options: Any
) -> tuple[Tensor, Tensor]: ...
def attention(
    q: Tensor, k: Tensor, v: Tensor | None = None, *, return_lse: bool = False, **options: Any
) -> Tensor | tuple[Tensor, Tensor]:
    """Attention on `[batch, tokens, heads, channels]` or `[tokens, heads, channels]`, causal unless told otherwise.

    `options` are spec keys (`mask`, `scale`, `softcap`, ...), `causal` and `window` as short forms of `mask`, the
    tensors of a `Batch` and of `Dispatch.run` (`kv_lens`, `page_table`, `sinks`, ...), `tensors` and `scalars` for
    the hooks, and the `max_q_len`, `max_sms` and `splits` of a `Capacity`. `score_mod` and `mask_mod` may be Python
    functions, as FlexAttention takes them.
    """
    given, launch = in_plain_terms(q, options)
    out, lse = attend(q, k, v, given, return_lse, launch)
    return (out, lse) if return_lse else out


def append(batch: Any, rope: dict[str, Any], **args: Tensor) -> None:
    """`Dispatch.append` with the kernel that its tensors call for. `rope` has the keys of RoPE, or none."""
    k, cache = args["k"], args["k_cache"]
    queries = args.get("q", k)
    layer = (
        *(("heads", queries.shape[-2]), ("kv_heads", k.shape[-2])),
        *(("head_dim", k.shape[-1]), ("v_head_dim", args["v"].shape[-1])),
        *(("dtype", queries.dtype), ("input_dtype", k.dtype), ("kv_dtype", cache.dtype)),
        ("page_size", cache.shape[1] if "page_table" in batch else 0),
    )
    choice = (_eager.place_of("k", k), layer, tuple(rope.items()))
    if _torch.needs_operator(args.values()):
        from . import _operators

        _operators.append(choice, batch, args)
    else:
        writer = _eager.writer(*choice)
        try:
            writer.append(batch, **args)
        except ArgumentError:  # To look at the strides first would double the time of every call.
            args.update({name: _adapt.aligned_rows(args[name]) for name in ("q", "k", "v") if name in args})
            writer.append(batch, **args)


def merge(parts: Sequence[tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
    """Joins the (out, lse) pairs of the same queries over different keys into one such pair."""
    if not parts or parts[0][0].ndim not in (3, 4):
        raise ArgumentError("parts is empty or malformed; expected (out, lse) pairs as `attention` returns them")
    tensors = flatten_parts(parts)
    _torch.refuse_gradients(tensors.items())
    if not _torch.needs_operator(tensors.values()):
        return _eager.join(parts)
    from . import _operators

    out, lse = _operators.merge([part[0] for part in parts], [part[1] for part in parts])
    return out, lse
