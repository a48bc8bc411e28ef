"""Continuous batching: chunks of prompts beside decodes, the prefix cache, block sizes and drafts."""

import subprocess

import models
import pytest
import torch
import transformers
from engines import ON_GPU, TOLERANCE, check, generate, largest_error, random_prompts, serving
from vllm import SamplingParams


def test_a_trained_model_with_chunked_prefill_and_a_prefix_hit():
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    story = "Once upon a time, in a small village at the foot of a tall mountain, there lived an old"
    with serving(name, skip_tokenizer_init=False, max_num_batched_tokens=16) as llm:
        results = generate(llm, ["The capital of France is", story], tokens=3)
        results += generate(llm, [story + " and very"], tokens=2)
    assert results[-1].num_cached_tokens == 16
    assert largest_error(results, transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)) < 0.03


@pytest.mark.parametrize("block_size", [1, 16, 20])
def test_any_block_size_with_a_prefix_hit(tmp_path, block_size):
    reference, prompts = models.llama(tmp_path), random_prompts(3, 41, 18)
    with serving(tmp_path, block_size=block_size) as llm:
        results = generate(llm, prompts)
        results += generate(llm, [{"prompt_token_ids": [*prompts[1]["prompt_token_ids"], 7, 8]}])
    assert results[-1].num_cached_tokens == 41 // block_size * block_size
    assert largest_error(results, reference) < TOLERANCE


@pytest.mark.parametrize("layout", ["LHBNC", "BLHNC"])
def test_other_cache_layouts(tmp_path, monkeypatch, layout):
    monkeypatch.setenv("VLLM_KV_CACHE_LAYOUT", layout)
    reference = models.llama(tmp_path)
    with serving(tmp_path) as llm:
        assert llm.llm_engine.vllm_config.cache_config.kv_cache_layout == layout
        assert largest_error(generate(llm, random_prompts(3, 41)), reference) < TOLERANCE


def test_a_step_is_scheduled_once_for_each_spec_and_written_once_for_each_layer(tmp_path, calls):
    models.llama(tmp_path, num_hidden_layers=3)
    with serving(tmp_path, enforce_eager=True, async_scheduling=False) as llm:
        calls.clear()
        llm.generate(random_prompts(5), SamplingParams(max_tokens=2, detokenize=False), use_tqdm=False)
    assert calls == ["append", "schedule", "run", "append", "run", "append", "run"] * 2


def test_a_checked_server_dumps_a_call_that_replays(tmp_path, monkeypatch):
    reference = models.llama(tmp_path)
    monkeypatch.setenv("ATTNJIT_CHECK", "1")
    monkeypatch.setenv("ATTNJIT_DUMP", str(tmp_path / "dumps"))
    monkeypatch.setenv("ATTNJIT_DUMP_CALLS", "0-99")
    check(tmp_path, reference, enforce_eager=True)
    last = max((tmp_path / "dumps").iterdir())
    assert (last / "call.safetensors").stat().st_size < 100_000  # The layer's cache has 2 MiB.
    replay = subprocess.run(["attnjit", "run", last, *["--emulate"] * (not ON_GPU)], capture_output=True, text=True)
    assert (replay.returncode, "dumped rows match" in replay.stdout) == (0, True), replay.stderr


def test_ngram_drafts(tmp_path):
    reference = models.llama(tmp_path)
    drafts = {"method": "ngram", "num_speculative_tokens": 3, "prompt_lookup_max": 2, "prompt_lookup_min": 1}
    with serving(tmp_path, speculative_config=drafts, disable_log_stats=False) as llm:
        results = generate(llm, random_prompts(3, 70, 60), tokens=6)
        assert counted(llm, "draft_tokens") > 0
    assert largest_error(results, reference) < TOLERANCE


def test_a_model_that_drafts_for_itself_is_always_right(tmp_path):
    reference = models.llama(tmp_path)
    drafts = {
        "method": "draft_model",
        "model": str(tmp_path),
        "num_speculative_tokens": 3,
        "attention_backend": "ATTNJIT",
    }
    with serving(tmp_path, speculative_config=drafts, disable_log_stats=False) as llm:
        results = generate(llm, random_prompts(3, 30), tokens=9)
        assert counted(llm, "accepted_tokens") == counted(llm, "draft_tokens") > 0
    assert largest_error(results, reference) < TOLERANCE


def test_a_dense_draft_for_an_mla_model(tmp_path):
    models.llama(tmp_path / "draft")
    drafts = {
        "method": "draft_model",
        "model": str(tmp_path / "draft"),
        "num_speculative_tokens": 2,
        "attention_backend": "ATTNJIT",
    }
    check(tmp_path / "target", models.deepseek(tmp_path / "target"), speculative_config=drafts)


def counted(llm, name):
    return sum(metric.value for metric in llm.get_metrics() if metric.name == f"vllm:spec_decode_num_{name}")
