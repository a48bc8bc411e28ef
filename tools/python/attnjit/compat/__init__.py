"""Stand-ins for the attention functions of FlashAttention and PyTorch, with their signatures, defaults and results."""

from ._flash import flash_attn_func, flash_attn_varlen_func
from ._flash_cache import flash_attn_with_kvcache
from ._flex import flex_attention
from ._sdpa import scaled_dot_product_attention

__all__ = [
    "flash_attn_func",
    "flash_attn_varlen_func",
    "flash_attn_with_kvcache",
    "flex_attention",
    "scaled_dot_product_attention",
]
