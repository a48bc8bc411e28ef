"""FP8 caches. The reference rounds K and V as the cache does, and unit scales would lose most of their range."""

import models
import pytest
import torch
import transformers
from engines import generate, largest_error, random_prompts, serving
from transformers.models.llama.modeling_llama import eager_attention_forward

K_SCALE, V_SCALE = 2.0**-5, 2.0**-3
# A value that f16 moves across a rounding boundary of FP8 changes by a whole step.
TOLERANCE = 0.06


def rounded(tensor, scale, dtype=torch.float8_e4m3fn):
    return (tensor / scale).clamp(-torch.finfo(dtype).max, torch.finfo(dtype).max).to(dtype).float() * scale


def set_scales(llm, **scales):
    for layer in llm.llm_engine.vllm_config.compilation_config.static_forward_context.values():
        for name, scale in scales.items():
            getattr(layer, f"_{name}").fill_(scale)


def rounded_by_row(tensor, dtype):
    if dtype != torch.int8:
        return rounded(tensor, tensor.abs().amax(-1, keepdim=True) / 448, dtype)
    scale = tensor.abs().amax(-1, keepdim=True) / 127
    return (tensor / scale).round() * scale


def with_rounded_cache(reference, dtype, k_scale=K_SCALE, v_scale=V_SCALE, by_row=False):
    def attend(module, q, k, v, *args, **kwargs):
        k, v = (
            rounded_by_row(x, dtype) if by_row else rounded(x, scale, dtype)
            for x, scale in ((k, k_scale), (v, v_scale))
        )
        return eager_attention_forward(module, q, k, v, *args, **kwargs)

    transformers.AttentionInterface.register("rounded", attend)
    transformers.AttentionMaskInterface.register("rounded", transformers.masking_utils.eager_mask)
    reference.set_attn_implementation("rounded")
    return reference


@pytest.mark.parametrize(("name", "dtype"), [("fp8", torch.float8_e4m3fn), ("fp8_e5m2", torch.float8_e5m2)])
def test_a_cache_with_scales(tmp_path, name, dtype):
    reference = with_rounded_cache(models.llama(tmp_path, num_hidden_layers=1), dtype)
    with serving(tmp_path, kv_cache_dtype=name) as llm:
        set_scales(llm, k_scale=K_SCALE, v_scale=V_SCALE)
        assert largest_error(generate(llm, random_prompts(3, 41, 18)), reference) < TOLERANCE


@pytest.mark.parametrize(("name", "dtype"), [("fp8", torch.float8_e4m3fn), ("int8", torch.int8)])
def test_a_scale_for_each_token_and_head(tmp_path, name, dtype):
    reference = with_rounded_cache(models.llama(tmp_path, num_hidden_layers=1), dtype, by_row=True)
    with serving(tmp_path, kv_cache_dtype=f"{name}_per_token_head") as llm:
        assert largest_error(generate(llm, random_prompts(3, 41, 18)), reference) < TOLERANCE


def test_a_scale_for_each_kv_head(tmp_path):
    """The second head's scale is so small that its values saturate."""
    scales = torch.tensor([2.0**-5, 2.0**-9])
    by_head = scales[:, None, None]
    reference = with_rounded_cache(models.llama(tmp_path, num_hidden_layers=1), torch.float8_e4m3fn, by_head, by_head)
    with serving(tmp_path, kv_cache_dtype="fp8", enforce_eager=True) as llm:
        for layer in llm.llm_engine.vllm_config.compilation_config.static_forward_context.values():
            layer._k_scale = layer._v_scale = scales.to(layer._k_scale.device)
        assert largest_error(generate(llm, random_prompts(3, 41)), reference) < TOLERANCE


def test_long_prompts_have_fp8_queries(tmp_path, monkeypatch):
    from attnjit.vllm import fp8_queries

    quantised, quantise = [], fp8_queries.quantise
    monkeypatch.setattr(fp8_queries, "LEAST_TOKENS", 30)
    monkeypatch.setattr(fp8_queries, "quantise", lambda q, scale: quantised.append(len(q)) or quantise(q, scale))
    reference = with_rounded_cache(models.llama(tmp_path, num_hidden_layers=1), torch.float8_e4m3fn)
    with serving(tmp_path, kv_cache_dtype="fp8", max_num_batched_tokens=48) as llm:
        set_scales(llm, q_scale=2.0**-4, k_scale=K_SCALE, v_scale=V_SCALE)
        quantised.clear()
        results = generate(llm, random_prompts(40)) + generate(llm, random_prompts(3))
    assert quantised == [40]
    assert largest_error(results, reference) < 0.15  # Q and the softmax's weights are rounded too.


@pytest.mark.parametrize("absorbed_tokens", [2, 128])
def test_an_mla_cache_with_a_scale(tmp_path, monkeypatch, absorbed_tokens):
    monkeypatch.setattr("attnjit.vllm.mla_builder.ABSORBED_TOKENS", absorbed_tokens)
    reference = models.deepseek(tmp_path)
    with serving(tmp_path, kv_cache_dtype="fp8", max_num_batched_tokens=32) as llm:
        set_scales(llm, k_scale=K_SCALE)
        assert largest_error(generate(llm, random_prompts(3, 70, 18)), reference) < 0.15
