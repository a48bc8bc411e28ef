"""MLA: absorbed for short requests, and expanded for prompts, whose cached latents come in ranges."""

import models
from engines import TOLERANCE, check, generate, largest_error, random_prompts, serving
from vllm.model_executor.layers.attention.mla_attention import MLACommonMetadataBuilder


def test_short_requests_are_absorbed(tmp_path):
    check(tmp_path, models.deepseek(tmp_path))


def test_prompts_are_expanded_and_merged_with_their_cached_ranges(tmp_path, monkeypatch, calls):
    monkeypatch.setattr("attnjit.vllm.mla_builder.ABSORBED_TOKENS", 2)
    monkeypatch.setattr(MLACommonMetadataBuilder, "determine_chunked_prefill_workspace_size", lambda *config: 32)
    reference = models.deepseek(tmp_path)
    with serving(tmp_path, max_num_batched_tokens=40) as llm:
        calls.clear()
        results = generate(llm, random_prompts(3, 100, 18, 45), tokens=3)
    assert calls.count("mla_gather") == calls.count("merge") >= 8
    assert largest_error(results, reference) < TOLERANCE
