"""vLLM's cache dtypes: the spec keys of each, and the views that present its bytes to the kernels."""

from __future__ import annotations

from typing import Any

import torch

CACHE_DTYPES = {
    "auto": None,
    "float16": torch.float16,
    "bfloat16": torch.bfloat16,
    "fp8": torch.float8_e4m3fn,
    "fp8_e4m3": torch.float8_e4m3fn,
    "fp8_e5m2": torch.float8_e5m2,
    "fp8_per_token_head": torch.float8_e4m3fn,
    "int8_per_token_head": torch.int8,
    "fp8_ds_mla": torch.float8_e4m3fn,
}
PER_TOKEN_HEAD = ("fp8_per_token_head", "int8_per_token_head")
RECORDS = "fp8_ds_mla"
SCALE_BYTES = 4

Views = dict[str, Any]


def spec_keys(name: str) -> dict[str, Any]:
    scales = {"block": 128, "tail": 64} if name == RECORDS else {} if name in PER_TOKEN_HEAD else None
    return {"kv_dtype": CACHE_DTYPES[name], "kv_scales": scales}


def takes_layer_scales(name: str) -> bool:
    """Whether the layer's own `k_scale` and `v_scale` apply."""
    stored = CACHE_DTYPES[name]
    return stored is not None and stored.itemsize == 1 and spec_keys(name)["kv_scales"] is None


def dense_views(name: str, cache: torch.Tensor, k_dim: int, v_dim: int) -> tuple[torch.Tensor, torch.Tensor, Views]:
    """K, V and their block scales, from `[pages, kv_heads, page_size, K then V]`."""
    rows = cache.view(CACHE_DTYPES[name] or cache.dtype).transpose(1, 2)
    if name not in PER_TOKEN_HEAD:
        return rows[..., :k_dim], rows[..., k_dim:], {}
    k, k_scale, v, v_scale = rows.split((k_dim, SCALE_BYTES, v_dim, SCALE_BYTES), -1)
    return k, v, {"k_block_scales": k_scale.view(torch.float32), "v_block_scales": v_scale.view(torch.float32)}


def latent_views(name: str, cache: torch.Tensor, scale: torch.Tensor) -> tuple[torch.Tensor, Views]:
    """The cache with its one KV head, and whatever else its values need, from `[pages, page_size, row]`."""
    rows = cache.view(CACHE_DTYPES[name] or cache.dtype).unsqueeze(2)
    if name != RECORDS:
        return rows, {"k_scale": scale.view(-1)} if takes_layer_scales(name) else {}
    codes, scales, tail = rows.split((512, 16, 128), -1)
    return codes, {"k_block_scales": scales.view(torch.float32), "k_tail": tail.view(torch.bfloat16)}
