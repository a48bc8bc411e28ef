"""Long prompts over an e4m3 cache run on Hopper's FP8 tensor cores, which need Q in FP8. Other steps keep Q exact."""

from __future__ import annotations

import torch
from vllm import _custom_ops, envs
from vllm.config import VllmConfig
from vllm.model_executor.layers.attention import Attention

from .caches import CACHE_DTYPES, takes_layer_scales

# From this many queries of one request on, the tensor cores gain more than quantising costs.
LEAST_TOKENS = 1024


def can_gain(layer: Attention, config: VllmConfig, device: torch.device) -> bool:
    return (
        CACHE_DTYPES[layer.kv_cache_dtype] == torch.float8_e4m3fn
        and takes_layer_scales(layer.kv_cache_dtype)
        and max(layer.head_size, layer.head_size_v) <= 256
        and min(config.scheduler_config.max_num_batched_tokens, config.model_config.max_model_len) >= LEAST_TOKENS
        and not envs.VLLM_BATCH_INVARIANT
        and (device.type == "cpu" or torch.cuda.get_device_capability(device) == (9, 0))
    )


def quantise(query: torch.Tensor, scale: torch.Tensor) -> torch.Tensor:
    """`scale` has one value, or one for each KV head."""
    if query.is_cuda:
        rows = query.flatten(1)
        groups = (-1, rows.shape[1] // len(scale)) if len(scale) > 1 else None
        return _custom_ops.scaled_fp8_quant(rows, scale, group_shape=groups)[0].view(query.shape)
    largest = torch.finfo(torch.float8_e4m3fn).max
    scaled = query.flatten(1).unflatten(1, (len(scale), -1)).float() / scale[:, None]
    return scaled.clamp(-largest, largest).to(torch.float8_e4m3fn).view(query.shape)
