"""vLLM's metadata builder for dense layers. It loads their kernels at start-up, and describes each step to them."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from vllm.config import VllmConfig
from vllm.model_executor.layers.attention.prefill_prefix_lm_attention import PrefillPrefixLMAttention
from vllm.v1.attention.backend import (
    AttentionCGSupport,
    AttentionMetadataBuilder,
    AttentionType,
    CommonAttentionMetadata,
)
from vllm.v1.kv_cache_interface import AttentionSpec

from .forms import Mask
from .group import Group, Work
from .kernels import finish_loading
from .spans import SpanEnds

ENCODERS = (AttentionType.ENCODER, AttentionType.ENCODER_ONLY)


@dataclass
class Metadata:
    """vLLM sets `slot_mapping` for cross attention, and Gemma 4 clears the spans of its full layers, by these names."""

    work: Work
    slot_mapping: torch.Tensor
    mm_prefix_range_tensor: torch.Tensor | None = None


class Builder(AttentionMetadataBuilder[Metadata]):
    def __init__(
        self, kv_cache_spec: AttentionSpec, layer_names: list[str], vllm_config: VllmConfig, device: torch.device
    ) -> None:
        super().__init__(kv_cache_spec, layer_names, vllm_config, device)
        layers = [vllm_config.compilation_config.static_forward_context[name] for name in layer_names]
        first = layers[0]
        self._group = Group(kv_cache_spec, vllm_config, paged=first.attn_type not in ENCODERS)
        self.supports_draft_decode_metadata_update = self._group.shard.gpus == 1

        causal = first.attn_type == AttentionType.DECODER and not isinstance(first, PrefillPrefixLMAttention)
        forms = self._group.forms(causal, two_way=not causal or vllm_config.attention_config.use_non_causal)
        self._spans = None
        if causal and first.use_mm_prefix:
            self._spans = SpanEnds(vllm_config.scheduler_config.max_num_batched_tokens, device)
            forms.append(self._group.form(Mask.SPANS))
        for layer in layers:
            layer.impl.start_loading(layer, forms, vllm_config, device)

    @classmethod
    def get_cudagraph_support(cls, vllm_config: VllmConfig, kv_cache_spec: AttentionSpec) -> AttentionCGSupport:
        finish_loading()  # vLLM asks this once all builders exist, and before it runs or captures anything.
        return AttentionCGSupport.ALWAYS

    def build(
        self, common_prefix_len: int, common_attn_metadata: CommonAttentionMetadata, fast_build: bool = False
    ) -> Metadata:
        common = common_attn_metadata
        metadata = Metadata(self._group.work(common, common.num_reqs, common.max_query_len), common.slot_mapping)
        if self._spans and self._spans.update(common) and common.max_query_len > 1:
            metadata.mm_prefix_range_tensor = self._spans.tensor
        return metadata

    def build_for_cudagraph_capture(self, common_attn_metadata: CommonAttentionMetadata) -> Metadata:
        metadata = self.build(0, common_attn_metadata)
        if self._spans and common_attn_metadata.max_query_len > 1:  # A replay may have images.
            metadata.mm_prefix_range_tensor = self._spans.tensor
        return metadata

    def update_draft_decode_metadata(self, metadata: Metadata) -> None:
        metadata.work.step.lengths_changed()
