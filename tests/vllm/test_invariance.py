"""VLLM_BATCH_INVARIANT: a token's result depends neither on the batch nor on where its prompt is cut."""

import models
import pytest
import torch
from engines import ON_GPU, TOLERANCE, generate, largest_error, random_prompts, serving

import attnjit
from attnjit.vllm.step import Step, TokenwiseStep


@pytest.mark.parametrize("make", [models.llama, models.deepseek])
def test_logprobs(tmp_path, monkeypatch, make, loads):
    monkeypatch.setenv("VLLM_BATCH_INVARIANT", "1")
    reference, prompts = make(tmp_path), random_prompts(3, 41, 18)
    with serving(tmp_path, enable_prefix_caching=False) as llm:
        together, alone = generate(llm, prompts), generate(llm, prompts[1:2])
    assert all(spec.batch_invariant for spec, _ in loads)
    assert largest_error(together, reference) < TOLERANCE
    if ON_GPU:  # vLLM's own products are invariant only there.
        assert together[1].outputs[0].logprobs == alone[0].outputs[0].logprobs


def test_a_prompt_has_the_same_bits_however_it_is_cut(monkeypatch):
    monkeypatch.setattr(TokenwiseStep, "TOKENS_AT_ONCE", 16)
    device = torch.device("cuda" if ON_GPU else "cpu")
    spec = attnjit.Spec(heads=4, kv_heads=2, head_dim=64, dtype="f16", page_size=16, batch_invariant=True)
    torch.manual_seed(0)
    q, (k, v) = 3 * torch.randn(40, 4, 64).to(device).half(), torch.randn(2, 32, 16, 2, 64).to(device).half()

    def ints(*values):
        return torch.tensor(values, dtype=torch.int32, device=device)

    def attend(kind, start, end):
        """Tokens `start` to `end` of 40 that follow 460 cached ones, with a row of padding."""
        batch = {"q_indptr": ints(0, end - start), "kv_lens": ints(460 + end), "page_table": ints([*range(32)])}
        rows = torch.cat([q[start:end], q[:1]])
        out = torch.empty_like(rows)
        kind(batch, 1, end - start).attend(attention, q=rows, k=k, v=v, out=out)
        return out[:-1]

    with attnjit.emulated():
        attention = attnjit.Planner(device).load(spec)
    whole = attend(TokenwiseStep, 0, 40)
    pieces = [attend(TokenwiseStep, 0, 21), attend(TokenwiseStep, 21, 39), attend(Step, 39, 40)]
    assert torch.equal(whole, torch.cat(pieces))
    expected = torch.nn.functional.scaled_dot_product_attention(
        *(each.flatten(0, -3)[:500].float().transpose(0, 1) for each in (q, k, v)),
        attn_mask=torch.ones(40, 500, dtype=torch.bool, device=device).tril(460),
        enable_gqa=True,
    )
    torch.testing.assert_close(whole.float(), expected.transpose(0, 1), atol=5e-3, rtol=0)
