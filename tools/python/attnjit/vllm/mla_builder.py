"""vLLM's metadata builder for MLA layers. It decides which requests attend to the latents as they are cached."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from vllm import envs
from vllm.config import VllmConfig
from vllm.model_executor.layers.attention.mla_attention import (
    MLACommonMetadata,
    MLACommonMetadataBuilder,
    QueryLenSupport,
)
from vllm.v1.attention.backend import AttentionCGSupport, CommonAttentionMetadata
from vllm.v1.kv_cache_interface import AttentionSpec

from .forms import Form
from .group import Group, Work
from .kernels import finish_loading
from .mla_prefill import CACHED_TOKENS, MERGE, NEW_TOKENS, Prefill

# The absorbed form does 3.4 times the arithmetic, but expands no key. With DeepSeek's sizes they break even at 170.
ABSORBED_TOKENS = 128


@dataclass
class MlaMetadata(MLACommonMetadata):
    absorbed: Work | None = None

    def __post_init__(self) -> None:
        """vLLM's own check here knows only the head sizes of its own kernels."""


class MlaBuilder(MLACommonMetadataBuilder[MlaMetadata]):
    query_len_support = QueryLenSupport.VARLEN

    def __init__(
        self, kv_cache_spec: AttentionSpec, layer_names: list[str], vllm_config: VllmConfig, device: torch.device
    ) -> None:
        self._group = Group(kv_cache_spec, vllm_config)
        sharded = self._group.shard.gpus > 1
        self.reorder_batch_threshold = 1 if sharded else ABSORBED_TOKENS
        super().__init__(kv_cache_spec, layer_names, vllm_config, device, MlaMetadata, supports_dcp_with_varlen=True)
        self.supports_draft_decode_metadata_update = not sharded

        layers = [vllm_config.compilation_config.static_forward_context[name] for name in layer_names]
        self._always_absorbed = envs.VLLM_BATCH_INVARIANT or any(layer.sliding_window for layer in layers)
        forms = self._group.forms(causal=True, two_way=self.non_causal_multi_token_decode)
        forms += [Form(operation, self._group.page_size) for operation in ("mla_append", "mla_gather")]
        for layer in layers:
            for form in forms:
                layer.impl.kernels.start_loading(form, device)

        first = layers[0]  # On the CPU, vLLM has given it a prefill back end of its own choice.
        dims = (first.kv_lora_rank, first.qk_nope_head_dim, first.qk_rope_head_dim, first.v_head_dim)
        self._prefill_backend = Prefill(first.num_heads, first.scale, *dims, vllm_config)
        for form in () if self._always_absorbed else (NEW_TOKENS, CACHED_TOKENS, MERGE):
            self._prefill_backend.kernels.start_loading(form, device)

    @classmethod
    def get_cudagraph_support(cls, vllm_config: VllmConfig, kv_cache_spec: AttentionSpec) -> AttentionCGSupport:
        finish_loading()
        sharded = vllm_config.parallel_config.decode_context_parallel_size > 1  # vLLM's exchange is sized for decodes.
        return AttentionCGSupport.UNIFORM_BATCH if sharded else AttentionCGSupport.ALWAYS

    def build(
        self, common_prefix_len: int, common_attn_metadata: CommonAttentionMetadata, fast_build: bool = False
    ) -> MlaMetadata:
        common = common_attn_metadata
        if self._always_absorbed or common.causal is False:
            return self._all_absorbed(common)
        metadata: MlaMetadata = super().build(common_prefix_len, common, fast_build)
        if metadata.num_decodes:
            longest = min(common.max_query_len, self.reorder_batch_threshold, metadata.num_decode_tokens)
            metadata.absorbed = self._group.work(common, metadata.num_decodes, longest)
        return metadata

    def build_for_cudagraph_capture(self, common_attn_metadata: CommonAttentionMetadata) -> MlaMetadata:
        """A graph cannot split its batch in two, and the absorbed form serves any batch."""
        return self._all_absorbed(common_attn_metadata)

    def _all_absorbed(self, common: CommonAttentionMetadata) -> MlaMetadata:
        metadata: MlaMetadata = super().build(0, common.replace(max_query_len=1, causal=True))
        metadata.max_query_len, metadata.causal = common.max_query_len, common.causal
        metadata.absorbed = self._group.work(common, common.num_reqs, common.max_query_len)
        return metadata

    def update_draft_decode_metadata(self, metadata: MlaMetadata) -> None:
        if metadata.absorbed:
            metadata.absorbed.step.lengths_changed()
