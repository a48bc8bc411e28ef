"""Sparse MLA. vLLM's indexer needs its own compiled kernels, so both sides pick their keys by one fixed rule."""

import pytest
import torch
import transformers
from engines import SIZES, TOLERANCE, generate, largest_error, random_prompts, save_random, serving
from transformers.models.deepseek_v32.modeling_deepseek_v32 import DeepseekV32Indexer
from vllm import ModelRegistry
from vllm.model_executor.models import deepseek_v2
from vllm.v1.attention.backends.mla.indexer import DeepseekV32IndexerMetadataBuilder

PICKS = 12


def picks(positions):
    """Scattered keys, in no order. An early query's list ends in keys after its own."""
    keys = torch.arange(128, device=positions.device)
    return ((37 * keys + 11 * positions[:, None]) % 131 + 131 * (keys <= positions[:, None])).topk(PICKS).indices


def fill_lists(indexer, hidden, q, positions, rotary):
    lists = picks(positions)
    indexer.topk_indices_buffer[: len(lists)] = lists.where(lists <= positions[:, None], -1)


@pytest.fixture
def reference(tmp_path, monkeypatch, layers):
    generic = "vllm.model_executor.models.deepseek_v2:DeepseekV3ForCausalLM"  # CUDA's own class fuses its indexer.
    ModelRegistry.register_model("DeepseekV32ForCausalLM", generic)
    monkeypatch.setattr(deepseek_v2.Indexer, "forward", fill_lists)
    monkeypatch.setattr(DeepseekV32IndexerMetadataBuilder, "build", lambda *args, **kwargs: None)
    monkeypatch.setattr(
        DeepseekV32Indexer,
        "forward",
        lambda self, hidden, *args, **kwargs: picks(torch.arange(hidden.shape[1])).clamp(max=hidden.shape[1] - 1)[None],
    )
    sizes = {key: value for key, value in SIZES.items() if key != "head_dim"} | {"num_key_value_heads": 4}
    sizes["num_hidden_layers"] = layers
    config = transformers.DeepseekV32Config(
        **sizes, q_lora_rank=64, first_k_dense_replace=layers, index_topk=PICKS, index_n_heads=32
    )
    return save_random(config, tmp_path)


def as_records_hold_it(norm, inputs, latent):
    blocks = latent.unflatten(-1, (4, 128))
    scales = blocks.abs().amax(-1, keepdim=True) / 448
    return ((blocks / scales).to(torch.float8_e4m3fn).float() * scales).flatten(-2)


# A value that f16 moves across a rounding boundary of FP8 changes by a whole step.
@pytest.mark.parametrize(("cache", "layers", "tolerance"), [("auto", 2, TOLERANCE), ("fp8_ds_mla", 1, 0.06)])
def test_deepseek_v32_sees_only_the_listed_keys(tmp_path, reference, cache, tolerance):
    for layer in reference.model.layers if cache == "fp8_ds_mla" else ():
        layer.self_attn.kv_a_layernorm.register_forward_hook(as_records_hold_it)
    with serving(tmp_path, block_size=64, kv_cache_dtype=cache) as llm:
        assert largest_error(generate(llm, random_prompts(3, 70, 18)), reference) < tolerance
