"""FlashAttention's functions on keys that are given whole.

The positional parameters are those of FlashAttention-2, and the keywords after them those that FlashAttention-3 adds.
`deterministic` always holds. `pack_gqa` and `scheduler_metadata` tune the original's kernels, and say nothing to these.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._errors import ArgumentError, UnsupportedError
from .._layer import Launch
from ._common import attend, check_inputs, refuse_dropout

Window = Sequence[int | None]


def flash_attn_func(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Window = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
    *,
    qv: Tensor | None = None,
    q_descale: Tensor | None = None,
    k_descale: Tensor | None = None,
    v_descale: Tensor | None = None,
    attention_chunk: int = 0,
    num_splits: int = 0,
    pack_gqa: bool | None = None,
    sm_margin: int = 0,
    sinks: Tensor | None = None,
) -> Any:
    """Attention on `[batch, tokens, heads, channels]`. With `causal`, the last query belongs to the last key.

    `return_attn_probs` gives `(out, lse, an empty tensor)`, with an `lse` of `[batch, heads, tokens]`.
    """
    refuse_dropout(dropout_p)
    check_inputs(q=q, k=k, v=v, qv=qv)
    if q.ndim != 4:
        raise ArgumentError(f"q has shape {list(q.shape)}; expected [batch, tokens, heads, channels]")
    options = rules(softmax_scale, causal, window_size, attention_chunk, softcap, alibi_slopes)
    add_given(options, q_scale=q_descale, k_scale=k_descale, v_scale=v_descale, sinks=sinks)
    out, lse = attend_flash(q, k, v, qv, options, launch_of(q, None, sm_margin, num_splits), return_attn_probs)
    return (out, lse, out.new_empty(0)) if return_attn_probs else out


def flash_attn_varlen_func(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens_q: Tensor | None,
    cu_seqlens_k: Tensor | None,
    max_seqlen_q: int | None,
    max_seqlen_k: int | None,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Window = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
    block_table: Tensor | None = None,
    *,
    seqused_q: Tensor | None = None,
    seqused_k: Tensor | None = None,
    page_table: Tensor | None = None,
    qv: Tensor | None = None,
    q_descale: Tensor | None = None,
    k_descale: Tensor | None = None,
    v_descale: Tensor | None = None,
    attention_chunk: int = 0,
    num_splits: int = 0,
    pack_gqa: bool | None = None,
    sm_margin: int = 0,
    sinks: Tensor | None = None,
) -> Any:
    """The same on `[tokens, heads, channels]` with each request's offsets. `lse` is `[heads, tokens]`.

    The kernels read each request's own length, so they need no `max_seqlen_k`.
    """
    refuse_dropout(dropout_p)
    check_inputs(q=q, k=k, v=v, qv=qv)
    table = one_table(block_table, page_table)
    if table is not None and cu_seqlens_k is not None:
        seqused_k, cu_seqlens_k = cu_seqlens_k.diff() if seqused_k is None else seqused_k, None
    options = rules(softmax_scale, causal, window_size, attention_chunk, softcap, alibi_slopes)
    add_given(options, q_indptr=cu_seqlens_q, q_lens=seqused_q, kv_indptr=cu_seqlens_k, kv_lens=seqused_k)
    add_given(options, page_table=table, q_scale=q_descale, k_scale=k_descale, v_scale=v_descale, sinks=sinks)
    out, lse = attend_flash(q, k, v, qv, options, launch_of(q, max_seqlen_q, sm_margin, num_splits), return_attn_probs)
    return (out, lse, out.new_empty(0)) if return_attn_probs else out


def add_given(options: dict[str, Any], **tensors: Tensor | None) -> None:
    for name, tensor in tensors.items():
        if tensor is not None:
            options[name] = tensor


def one_table(block_table: Tensor | None, page_table: Tensor | None) -> Tensor | None:
    if block_table is not None and page_table is not None:
        raise ArgumentError("block_table was given beside page_table, which is another name for it")
    return page_table if block_table is None else block_table


def rules(
    scale: float | None, causal: bool, window: Window, chunk: int, softcap: float | None, slopes: Tensor | None
) -> dict[str, Any]:
    """The options of `attnjit.attention` that say the same. FlashAttention's window leaves out the query's own key."""
    left, right = [-1 if size is None else int(size) for size in window]
    mask: dict[str, Any] = {"causal": bool(causal or right == 0)}
    if left >= 0:
        mask["window"] = left + 1
    if right > 0 and not causal:
        mask["window_right"] = right
    if chunk > 0:
        mask["chunk"] = chunk
    options = {"mask": mask, "scale": scale, "softcap": softcap if softcap and softcap > 0 else None}
    return options if slopes is None else {**options, "position_encoding": "alibi", "alibi_slopes": slopes}


def launch_of(q: Tensor, max_seqlen_q: Any, sm_margin: int, num_splits: int) -> Launch:
    """`max_seqlen_q` can only spare a launch, so one that is a tensor is not worth waiting for."""
    most = 0 if max_seqlen_q is None or isinstance(max_seqlen_q, Tensor) else max_seqlen_q
    sms = torch.cuda.get_device_properties(q.device).multi_processor_count if sm_margin and q.is_cuda else 0
    return Launch(most, max(sms - sm_margin, 1) if sms else 0, max(num_splits, 0))


def attend_flash(
    q: Tensor, k: Tensor, v: Tensor, qv: Tensor | None, options: dict[str, Any], launch: Launch, with_lse: bool
) -> tuple[Tensor, Any]:
    """With `qv`, a score is `qv·v + q·k`. That is absorbed MLA, with V as the latents and K as their rope part."""
    if q.dtype != torch.float32 and torch.is_autocast_enabled("cuda" if q.is_cuda else "cpu"):
        with torch.autocast(q.device.type, enabled=False):  # The original casts nothing.
            return attend_flash(q, k, v, qv, options, launch, with_lse)
    if qv is None:
        out, lse = attend(q, k, v, options, launch, with_lse)
    elif "k_scale" in options or "v_scale" in options:
        raise UnsupportedError("qv was given beside k_descale or v_descale; K and V then count as one tensor")
    else:
        out, lse = attend(qv, v, None, {**options, "q_rope": q, "k_rope": k}, launch, with_lse)
    return out, lse.transpose(-1, -2).contiguous() if with_lse else None
