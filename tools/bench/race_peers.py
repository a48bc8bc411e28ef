"""attnjit and the peers that are Python packages. Each gives a call that returns `out`, or None if it cannot run."""

import functools
import importlib.util
from collections.abc import Callable, Iterable
from typing import Any

import torch
from race_inputs import Call, Inputs, Workload
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention import flex_attention as flex

import attnjit

Peer = Callable[[Inputs], Call | None]


@functools.cache
def kernels(spec: attnjit.Spec, on_gpu: bool, operation: str = "attention") -> attnjit.Dispatch:
    return attnjit.Planner("cuda" if on_gpu else "emulator").load(spec, operation)


def compile_ahead(workloads: Iterable[Workload]) -> None:
    """Fills the kernel cache on all cores."""
    planner = attnjit.Planner("cuda")
    layers = {(attnjit.Spec(workload.spec), workload.operation) for workload in workloads}
    planner.compile([planner.plan(*layer) for layer in layers])


def ours(x: Inputs) -> Call:
    attention = kernels(attnjit.Spec(x.spec), x.q.is_cuda)
    batch = attnjit.Batch(q_indptr=x.q_indptr)
    batch.update(
        {"page_table": x.page_table, "kv_lens": x.ints(x.kv_lens)} if x.page_size else {"kv_indptr": x.kv_indptr}
    )
    batch.update(x.pattern.batch if x.pattern else {})  # type: ignore[typeddict-item]
    mask = x.pattern.mask if x.pattern else {}
    prefill_keys = sum(kv_len for q_len, kv_len in zip(x.q_lens, x.kv_lens, strict=True) if q_len > 1)
    capacity = attnjit.Capacity(len(x.q_lens), len(x.q), max_q_len=max(x.q_lens), prefill_keys=prefill_keys)
    step = attention.schedule(batch, capacity, x.q.new_empty(attention.workspace_bytes(capacity), dtype=torch.uint8))
    step = attention.survey(step, **mask)
    k, v = (x.k_pages, x.v_pages) if x.page_size else (x.k, x.v)
    v, out = None if x.latent else v, x.new_out()

    def call() -> torch.Tensor:
        attention.run(step, q=x.q, k=k, v=v, out=out, sinks=x.sinks, alibi_slopes=x.slopes, bias=x.bias, **mask)
        return out

    return call


def flash_window(x: Inputs) -> tuple[int, int]:
    """The keys to the left and to the right, as FlashAttention counts them."""
    return (x.window - 1, x.spec["mask"]["window_right"] or 0) if x.window else (-1, -1)


def sdpa(x: Inputs, function: Callable[..., torch.Tensor]) -> Call | None:
    """Contiguous keys. Its causal mask starts at the first key, so it takes only whole prompts and single tokens."""
    if not x.uniform or x.q_lens[0] not in (1, x.kv_lens[0]) or not x.needs <= {"bias", "narrow v"}:
        return None
    q, k, v = (t.transpose(1, 2) for t in x.batched())
    causal = x.causal and x.q_lens[0] > 1
    return lambda: function(q, k, v, x.bias, is_causal=causal, enable_gqa=True).transpose(1, 2)


def cudnn(x: Inputs) -> Call | None:
    def attend(*tensors: Any, **options: Any) -> torch.Tensor:
        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
            return torch.nn.functional.scaled_dot_product_attention(*tensors, **options)

    return sdpa(x, attend)


def flash2(x: Inputs) -> Call | None:
    """The FlashAttention-2 inside PyTorch, on contiguous keys."""
    if not x.needs <= {"window"}:
        return None
    tensors = (*x.batched(), None, None) if x.uniform else (x.q, x.k, x.v, x.q_indptr, x.kv_indptr)
    arguments = (*tensors, max(x.q_lens), max(x.kv_lens), 0.0, x.causal, False)
    window = {"window_size_left": x.window - 1, "window_size_right": 0} if x.window else {}
    return lambda: torch.ops.aten._flash_attention_forward(*arguments, **window)[0]


def flex_attention(x: Inputs, function: Callable[..., Any] = flex.flex_attention, compiles: bool = True) -> Call | None:
    """Contiguous keys of equal lengths. Sinks rescale the result by its log-sum-exp."""
    if not x.uniform or x.needs & {"fp8", "latent", "wide"}:
        return None
    q, k, v = (t.transpose(1, 2) for t in x.batched())
    shift, window, softcap, slopes, sinks = x.kv_lens[0] - x.q_lens[0], x.window, x.softcap, x.slopes, x.sinks
    bias = x.bias

    def visible(request: Any, head: Any, i: Any, j: Any) -> Any:
        if x.pattern:
            return x.pattern.visible(request, i, j) & (j <= i) if x.causal else x.pattern.visible(request, i, j)
        return (j <= i + shift) & (j > i + shift - window) if window else j <= i + shift

    def score_mod(score: Any, request: Any, head: Any, i: Any, j: Any) -> Any:
        score = softcap * torch.tanh(score / softcap) if softcap else score
        score = score if bias is None else score + bias[request, head, i, j]
        return score if slopes is None else score - slopes[head] * (i + shift - j)

    modifies = softcap or bias is not None or slopes is not None
    masked, requests = x.pattern or (x.causal and (x.q_lens[0] > 1 or window)), len(q) if x.pattern else None
    blocks = (
        flex.create_block_mask(visible, requests, None, q.shape[2], k.shape[2], device=q.device) if masked else None
    )

    def attend(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
        given = (q, k, v, score_mod if modifies else None, blocks)
        if sinks is None:
            return function(*given, enable_gqa=True)
        out, aux = function(*given, enable_gqa=True, return_aux=flex.AuxRequest(lse=True))
        return (out * torch.sigmoid(aux.lse - sinks[:, None])[..., None]).to(q.dtype)

    compiled = torch.compile(attend, dynamic=False, fullgraph=True) if compiles else attend
    return lambda: compiled(q, k, v).transpose(1, 2)


def flash4(x: Inputs, paged: bool) -> Call | None:
    """On Hopper it cannot split a request's keys, so it sits out the batches with few queries."""
    cute = importlib.import_module("flash_attn.cute")
    if max(x.q_lens) < 64 or not x.needs <= {"window", "right window", "softcap", "sinks", "narrow v"}:
        return None
    options = {"causal": x.causal, "softcap": x.softcap or 0.0, "softmax_scale": x.spec["scale"]}
    options["window_size"] = flash_window(x) if x.window else (None, None)
    options["learnable_sink"] = None if x.sinks is None else x.sinks.bfloat16()
    if x.uniform and not paged:
        return lambda: cute.flash_attn_func(*x.batched(), **options)[0]
    options.update(cu_seqlens_q=x.q_indptr, max_seqlen_q=max(x.q_lens), max_seqlen_k=max(x.kv_lens))
    if not paged:
        return lambda: cute.flash_attn_varlen_func(x.q, x.k, x.v, cu_seqlens_k=x.kv_indptr, **options)[0]
    options.update(page_table=x.page_table, seqused_k=x.ints(x.kv_lens))
    return lambda: cute.flash_attn_varlen_func(x.q, x.k_pages, x.v_pages, **options)[0]


def flash_infer(x: Inputs, backend: str = "auto") -> Call | None:
    import flashinfer

    if not x.page_size or not x.needs <= {"window", "softcap"}:
        return None
    workspace = x.q.new_zeros(512 << 20, dtype=torch.uint8)
    last_page_len = x.ints([(length - 1) % x.page_size + 1 for length in x.kv_lens])
    layout = (x.offsets(x.page_counts), x.page_indices, last_page_len, x.heads, x.kv_heads, x.dim, x.page_size)
    options = {"window_left": (x.window or 0) - 1, "logits_soft_cap": x.softcap, "q_data_type": torch.bfloat16}
    if max(x.q_lens) == 1:
        wrapper = flashinfer.BatchDecodeWithPagedKVCacheWrapper(workspace, "NHD", use_tensor_cores=True)
        wrapper.plan(*layout, **options)
    else:
        wrapper = flashinfer.BatchPrefillWithPagedKVCacheWrapper(workspace, "NHD", backend=backend)
        wrapper.plan(x.q_indptr, *layout, causal=x.causal, **options)
    return functools.partial(wrapper.run, x.q, (x.k_pages, x.v_pages))


def flash_infer_mma(x: Inputs) -> Call | None:
    """For several queries, the mma.sync kernels that FlashInfer decodes with, in place of its Hopper ones."""
    return flash_infer(x, "fa2") if max(x.q_lens) > 1 else None


def flash_infer_xqa(x: Inputs) -> Call | None:
    """FlashInfer's other decode kernels. Over an fp8 cache they take bf16 queries."""
    from flashinfer.decode import xqa_batch_decode_with_kv_cache

    if x.page_size not in (16, 32, 64, 128) or max(x.q_lens) > 1 or not x.needs <= {"fp8"} or x.q.itemsize == 1:
        return None
    workspace, longest = x.q.new_zeros(256 << 20, dtype=torch.uint8), x.page_table.shape[1] * x.page_size
    given = (x.q, (x.k_pages, x.v_pages), workspace, x.page_table, x.ints(x.kv_lens), longest, x.spec["scale"])
    return functools.partial(xqa_batch_decode_with_kv_cache, *given)


def on_both_layouts(name: str, peer: Callable[[Inputs, bool], Call | None], build: str = "") -> dict[str, Peer]:
    """`peer` on the workload's own cache, and on a contiguous copy if that cache has pages."""
    return {
        f"{name}{build}": lambda x: peer(x, bool(x.page_size)),
        f"{name}-contiguous{build}": lambda x: peer(x, False) if x.page_size else None,
    }


def installed() -> dict[str, Peer]:
    peers: dict[str, Peer] = {"attnjit": ours, "cudnn": cudnn, "flash2": flash2, "flex": flex_attention}
    if importlib.util.find_spec("flash_attn") and importlib.util.find_spec("flash_attn.cute"):
        peers.update(on_both_layouts("flash4", flash4))
    if importlib.util.find_spec("flashinfer"):
        peers.update({"flashinfer": flash_infer, "flashinfer-mma": flash_infer_mma, "flashinfer-xqa": flash_infer_xqa})
    return peers
