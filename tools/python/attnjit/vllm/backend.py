"""What the back end serves, and why it refuses the rest.

vLLM takes one class for each name, and a model may mix dense and MLA layers, as with a dense draft for DeepSeek. So
the classes that `Backend` names are those for dense layers, and turn into MLA's when they are given an MLA layer.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar

from vllm.config import get_current_vllm_config_or_none
from vllm.platforms.interface import DeviceCapability
from vllm.v1.attention.backend import AttentionBackend
from vllm.v1.kv_cache_interface import AttentionSpec, MLAAttentionSpec

from attnjit import Spec, SpecError

from . import NAME, caches
from .builder import Builder
from .dense import Dense
from .mla import Mla
from .mla_builder import MlaBuilder
from .sparse_mla import SparseBuilder, SparseMla


class AnyImpl(Dense):
    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        if "topk_indices_buffer" in kwargs:
            return SparseMla(**kwargs)
        return Mla(**kwargs) if "kv_lora_rank" in kwargs else super().__new__(cls)


class AnyBuilder(Builder):
    def __new__(cls, kv_cache_spec: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(kv_cache_spec, MLAAttentionSpec):
            return (SparseBuilder if kv_cache_spec.topk_buffer_width else MlaBuilder)(kv_cache_spec, *args, **kwargs)
        return super().__new__(cls)


class Backend(AttentionBackend):
    forward_includes_kv_cache_update = False
    supported_kv_cache_dtypes: ClassVar[list[str]] = list(caches.CACHE_DTYPES)

    @staticmethod
    def get_name() -> str:
        return NAME

    @staticmethod
    def get_impl_cls() -> type[Dense]:
        return AnyImpl

    @staticmethod
    def get_builder_cls() -> type[Builder]:
        return AnyBuilder

    @classmethod
    def customize_spec(cls, spec: AttentionSpec) -> AttentionSpec:
        if spec.state_content_bytes is not None or not spec.kv_quant_mode.is_per_token_head:
            return spec
        return replace(spec, state_content_bytes=spec.head_size + spec.head_size_v + 2 * caches.SCALE_BYTES)

    @classmethod
    def _yes(cls, *asked: Any) -> bool:
        return True

    supports_attn_type = supports_batch_invariance = supports_head_size_v = supports_mm_prefix = _yes
    supports_non_causal = supports_per_head_quant_scales = supports_sink = supports_sliding_window = _yes

    @classmethod
    def supports_compute_capability(cls, capability: DeviceCapability) -> bool:
        return bool(capability.major >= 8)

    @classmethod
    def validate_configuration(cls, **asked: Any) -> list[str]:
        reasons: list[str] = super().validate_configuration(**asked | {"use_mla": False, "use_sparse": False})
        return reasons or list(_refusals(**asked))


def _refusals(
    head_size: int,
    dtype: Any,
    kv_cache_dtype: str | None,
    use_mla: bool,
    use_sparse: bool,
    use_mm_prefix: bool,
    use_batch_invariant: bool = False,
    use_dcp: bool = False,
    **_: Any,
) -> Iterator[str]:
    """The reasons that vLLM has no single question for."""
    cache = kv_cache_dtype or "auto"
    if cache == caches.RECORDS and not (use_sparse and head_size == 576):
        yield f"{cache} is served only for sparse MLA with a head size of 576"
        return
    if cache in caches.PER_TOKEN_HEAD and use_mla:
        yield f"{cache} is not served for MLA"
    if use_sparse and (use_dcp or not use_mla):
        yield "sparse attention is served only for MLA, and without context parallelism"
    latent = {"shared_kv": True, "v_head_dim": min(head_size, 512)} if use_mla else {}
    try:
        Spec(heads=1, head_dim=head_size, dtype=dtype, **caches.spec_keys(cache), **latent)
    except SpecError as error:
        yield str(error)
    if caches.takes_layer_scales(cache) and head_size % 16:
        yield f"an fp8 cache needs a head size that is a multiple of 16, not {head_size}"
    if use_mm_prefix and (use_mla or use_dcp or use_batch_invariant):
        yield "bidirectional images are not served with MLA, context parallelism or batch invariance"
    if use_batch_invariant and use_dcp:
        yield "batch invariance is not served with context parallelism"
    config = get_current_vllm_config_or_none()
    if config and config.diffusion_config:
        yield "diffusion models are not served, since only some requests of their batches are causal"
