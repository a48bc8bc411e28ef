"""The peers that are shared libraries of torch operators: two builds of FlashAttention-3, and FlashMLA."""

import functools
from pathlib import Path
from typing import Any

import torch
from race_inputs import Call, Inputs
from race_peers import Peer, flash_window, on_both_layouts

LATENT, ROPE = 512, 64
FLASHMLA, FLASHMLA_FP8 = "_flashmla_C.abi3.so", "_flashmla_extension_C.abi3.so"
FLASH3_FILES = {"vllm": "_vllm_fa3_C.abi3.so", "tokenspeed": "_C.abi3.so"}
FLASH3_OPERATORS = {"vllm": "_vllm_fa3_C", "tokenspeed": "flash_attn_3"}
FLASH3_OFFERS = {
    "vllm": {"window", "right window", "fp8", "sinks", "softcap", "narrow v", "latent"},
    "tokenspeed": {"window", "right window", "fp8"},
}


def _bound(operator: Any, values: dict[str, Any]) -> Any:
    """The operator with those of the values that its schema names. Other arguments with no default are None."""
    wanted = [a.name for a in operator.default._schema.arguments if a.name in values or not a.has_default_value()]
    return functools.partial(operator, **{name: values.get(name) for name in wanted})


def flash3(build: str, x: Inputs, paged: bool, schedules_once: bool = True) -> Call | None:
    """The quantising of Q for an fp8 cache is not timed."""
    if not x.needs <= FLASH3_OFFERS[build] or {"fp8", "latent"} <= x.needs:
        return None
    operators = getattr(torch.ops, FLASH3_OPERATORS[build])
    q, (k, v) = x.q.to(x.k.dtype), (x.k_pages, x.v_pages) if paged else (x.k, x.v)
    values: dict[str, Any] = {"q": q, "k": k, "v": v, "out": x.new_out()}
    if x.latent:  # If there are no RoPE channels, zeros in Q stand for them.
        values["q_v"], values["q"] = torch.nn.functional.pad(q, (0, LATENT + ROPE - x.dim)).split([LATENT, ROPE], -1)
        values["k"] = k[..., -ROPE:]
    values["window_size_left"], values["window_size_right"] = flash_window(x)
    values.update(softmax_scale=x.spec["scale"], is_causal=x.causal, softcap=x.softcap or 0.0)
    values.update(s_aux=None if x.sinks is None else x.sinks.bfloat16(), is_rotary_interleaved=False)
    values.update(num_splits=0, sm_margin=0, cp_world_size=1, cp_rank=0)

    if build == "tokenspeed" and x.uniform and not paged:  # Its kernels for equal lengths are faster.
        values.update({name: values[name].unflatten(0, (len(x.q_lens), -1)) for name in ("q", "k", "v", "out")})
    else:
        kv_lens = x.ints(x.kv_lens)
        values.update(cu_seqlens_q=x.q_indptr, max_seqlen_q=max(x.q_lens))
        if paged:
            values.update(page_table=x.page_table, page_size=x.page_size, seqused_k=kv_lens)
            values.update(max_seqlen_k=x.page_table.shape[1] * x.page_size)
        else:
            values.update(cu_seqlens_k=x.kv_indptr, max_seqlen_k=max(x.kv_lens))
        shape = {"batch_size": len(kv_lens), "num_heads": x.heads, "num_heads_k": x.kv_heads, "qkv_dtype": q.dtype}
        shape.update(headdim=values["q"].shape[-1], headdim_v=x.v_dim, seqused_k=kv_lens)
        shape.update(max_seqlen_k_new=0, has_softcap=bool(x.softcap))
        if schedules_once:
            values["scheduler_metadata"] = _bound(operators.get_scheduler_metadata, values | shape)()
    forward = _bound(operators.fwd, values)
    return lambda: forward()[0]


def flash_mla(x: Inputs) -> Call | None:
    """Its dense decode kernels. Neither their schedule nor the quantising of Q for an fp8 cache is timed."""
    if x.needs - {"fp8"} != {"latent"} or not x.uniform or (x.dim, x.v_dim, x.page_size) != (LATENT + ROPE, LATENT, 64):
        return None
    kv_lens = x.ints(x.kv_lens)
    given = (x.batched()[0].to(x.k.dtype), x.k_pages, LATENT, kv_lens, x.page_table, x.spec["scale"], x.causal)
    if "fp8" in x.needs:
        operators, one = torch.ops._flashmla_extension_C, torch.ones(1, device=x.q.device)
        schedule = operators.get_mla_decoding_metadata_dense_fp8(kv_lens, x.q_lens[0] * x.heads, 1)
        return lambda: operators.fwd_kvcache_mla_fp8(*given, *schedule, one, one)[0]
    decode = torch.ops._flashmla_C.dense_decode_fwd
    schedule = decode(*given, None, None, None)[2:]
    return lambda: decode(*given, *schedule, None)[0]


def load(folder: Path) -> dict[str, Peer]:
    """The peers whose files are in the folder. The builds of one peer are named PEER/BUILD."""
    names = [*FLASH3_FILES.values(), FLASHMLA, FLASHMLA_FP8]
    found = [name for name in names if (folder / name).is_file()]
    if not found:
        raise SystemExit(f"{folder} has none of {', '.join(names)}")
    for name in found:
        torch.ops.load_library(str(folder / name))
    peers: dict[str, Peer] = {}
    for build, name in FLASH3_FILES.items():
        if name in found:
            peers |= on_both_layouts("flash3", functools.partial(flash3, build), f"/{build}")
    if FLASHMLA in found:
        peers["flashmla"] = flash_mla
    return peers
