"""A near tie in an indexer would swamp all other errors, so each model has one layer and is held against bf16 eager."""

import copy

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from test_transformers import PROMPT, padded_batch  # noqa: E402

SIZES = {
    "vocab_size": 256,
    "hidden_size": 128,
    "intermediate_size": 128,
    "num_hidden_layers": 1,
    "num_attention_heads": 4,
    "pad_token_id": 0,
    "bos_token_id": None,
    "eos_token_id": None,
    "initializer_range": 0.15,
    "mlp_layer_types": ["dense"],
    "index_n_heads": 2,
    "index_head_dim": 32,
}
FAMILIES = {
    "deepseek_v32": {
        "num_key_value_heads": 4,
        "q_lora_rank": 32,
        "kv_lora_rank": 32,
        "qk_nope_head_dim": 48,
        "qk_rope_head_dim": 16,
        "v_head_dim": 64,
        "index_topk": 6,
    },
    "minimax_m3_vl_text": {
        "num_key_value_heads": 2,
        "head_dim": 32,
        "dense_intermediate_size": 128,
        "layer_types": ["minimax_m3_sparse"],
        "index_block_size": 4,
        "index_topk_blocks": 3,
    },
}


@torch.no_grad()
def stepwise_logits(model, tokens, mask, cache):
    """Positions count the padding. Otherwise transformers 5.17 lists blocks of nothing but padding."""
    steps = []
    for begin, end in ((0, PROMPT), *((at, at + 1) for at in range(PROMPT, tokens.shape[1]))):
        positions = torch.arange(begin, end, device=tokens.device)[None]
        result = model(tokens[:, begin:end], mask[:, :end], positions, past_key_values=cache)
        cache = result.past_key_values
        steps.append(result.logits)
    return torch.cat(steps, dim=1)[mask.bool()]


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("static", [False, True])
def test_left_padded_prefill_and_decode(device, family, static):
    config = transformers.AutoConfig.for_model(family, **SIZES, **FAMILIES[family])
    tokens, mask = padded_batch(device, PROMPT + 3)
    logits = {}
    for name in ("eager", "attnjit"):
        torch.manual_seed(0)
        model = transformers.AutoModelForCausalLM.from_config(copy.deepcopy(config), attn_implementation=name)
        cache = transformers.StaticCache(config, max_cache_len=PROMPT + 9) if static else None
        logits[name] = stepwise_logits(model.to(device, torch.bfloat16).eval(), tokens, mask, cache).float()
    errors = (logits["attnjit"] - logits["eager"]).norm(dim=1) / logits["eager"].norm(dim=1)
    assert float(errors.max()) < 0.05
