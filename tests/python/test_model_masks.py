"""transformers models that make or use their masks in ways of their own match eager attention."""

import copy
import functools
import sys
import types

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

import attnjit.transformers  # noqa: E402

SMALL = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
TEXT = {**SMALL, "vocab_size": 64, "pad_token_id": 0, "initializer_range": 0.2}


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


def make(architecture, config, implementation, device):
    torch.manual_seed(0)
    return architecture(copy.deepcopy(config), attn_implementation=implementation).to(device, torch.float16).eval()


def assert_same_as_eager(architecture, config, device, run):
    expected, got = (run(make(architecture, config, each, device)).float() for each in ("eager", "attnjit"))
    assert (got - expected).norm() < 0.01 * expected.norm()


def layer_inputs(device, keys=9):
    return [torch.randn(2, 2, tokens, 16, dtype=torch.float16, device=device) for tokens in (6, keys, keys)]


def attend(q, k, v, mask, module=None, **more):
    return attnjit.transformers.attention_forward(module or torch.nn.Module(), q, k, v, mask, **more)[0]


def assert_sees(out, q, k, v, visible):
    expected = torch.nn.functional.scaled_dot_product_attention(q.float(), k.float(), v.float(), visible)
    torch.testing.assert_close(out.float(), expected.transpose(1, 2), atol=5e-3, rtol=0)


@pytest.mark.parametrize(("batch", "rows"), [(2, 1), (2, 50), (1, 6)])
@pytest.mark.parametrize("hidden", [0, 4])
def test_a_padding_mask_that_was_made_for_other_queries(device, batch, rows, hidden):
    keep = torch.arange(9, device=device) >= hidden * torch.tensor([[1], [0]], device=device)[:batch]
    everything = transformers.masking_utils.bidirectional_mask_function
    mask = attnjit.transformers.make_mask(batch, rows, 9, mask_function=everything, attention_mask=keep, device=device)
    q, k, v = layer_inputs(device)
    assert_sees(attend(q, k, v, mask), q, k, v, keep[:, None, None])


def test_a_custom_mask_of_one_row_serves_all_queries(device):
    mask = attnjit.transformers.make_mask(2, 1, 9, mask_function=lambda b, h, q, key: key % 2 == 0, device=device)
    q, k, v = layer_inputs(device)
    assert_sees(attend(q, k, v, mask), q, k, v, torch.arange(9, device=device)[None] % 2 == 0)


def test_keys_that_the_mask_does_not_cover_are_refused(device):
    mask = attnjit.transformers.make_mask(2, 6, 6, device=device)
    with pytest.raises(attnjit.UnsupportedError, match=r"made for \[2, 1, 6, 6\], and a layer needs \[2, 2, 6, 9\]"):
        attend(*layer_inputs(device), mask)


def test_a_layer_with_no_mask_is_causal_only_if_it_says_so(device):
    q, k, v = layer_inputs(device, keys=6)
    assert_sees(attend(q, k, v, None), q, k, v, None)
    assert_sees(
        attend(q, k, v, None, is_causal=True), q, k, v, torch.ones(6, 6, dtype=torch.bool, device=device).tril()
    )


def test_an_argument_that_only_the_models_own_attention_knows_is_refused(device, monkeypatch):
    def eager_attention_forward(module, query, key, value, attention_mask, gate=None, **kwargs): ...

    monkeypatch.setitem(sys.modules, "novel", types.SimpleNamespace(eager_attention_forward=eager_attention_forward))
    layer = type("Attention", (torch.nn.Module,), {"__module__": "novel"})()
    with pytest.raises(attnjit.UnsupportedError, match="gate was given"):
        attend(*layer_inputs(device), None, layer, gate=torch.ones(2))


def test_a_layer_past_the_limits_is_unsupported(device):
    wide = torch.zeros(1, 1, 2, 1024, dtype=torch.float16, device=device)
    with pytest.raises(attnjit.UnsupportedError, match="head_dim is 1024"):
        attend(wide, wide, wide, None)


def test_siglip2_pools_padded_patches(device):
    def run(model):
        shapes = torch.tensor([[4, 4], [2, 5]], device=device)
        present = torch.arange(16, device=device) < shapes.prod(1, keepdim=True)
        return model(torch.randn(2, 16, 12, device=device).half(), present.int(), shapes).pooler_output

    config = transformers.Siglip2VisionConfig(**SMALL, patch_size=2, num_patches=16)
    assert_same_as_eager(transformers.AutoModel.from_config, config, device, run)


def test_mllama_attends_to_every_image_token(device):
    def run(model):
        model.layers[1].cross_attn_attn_gate.fill_(2)
        image = torch.randn(1, 11, 32, device=device).half()
        return model(torch.arange(2, 9, device=device)[None], cross_attention_states=image).last_hidden_state

    config = transformers.MllamaTextConfig(
        **TEXT | {"num_hidden_layers": 2}, num_key_value_heads=2, cross_attention_layers=[1]
    )
    assert_same_as_eager(transformers.MllamaTextModel._from_config, config, device, run)


@pytest.mark.parametrize("family", ["mpnet", "doge", "layoutlm", "bloom", "modernbert"])
def test_a_model_that_reads_or_makes_its_mask(device, family):
    tokens = torch.arange(24, device=device).view(2, 12)
    kept = tokens > 2
    more = {"local_attention": 6, "num_hidden_layers": 2} if family == "modernbert" else {}
    config = transformers.AutoConfig.for_model(family, **TEXT | more)

    def run(model):
        return model(input_ids=tokens, attention_mask=kept.long()).last_hidden_state[kept]

    assert_same_as_eager(transformers.AutoModel.from_config, config, device, run)


def test_bridgetower_hides_no_patch_although_its_layers_say_that_they_are_causal(device):
    def run(model):
        tokens, pixels = torch.arange(2, 9, device=device)[None], torch.randn(1, 3, 16, 16, device=device).half()
        return model(tokens, pixel_values=pixels).image_features

    vision = {"hidden_size": 64, "num_hidden_layers": 1, "image_size": 16, "patch_size": 4}
    config = transformers.BridgeTowerConfig(
        hidden_size=32,
        num_hidden_layers=1,
        num_attention_heads=2,
        initializer_factor=8,
        text_config=TEXT,
        vision_config=vision,
    )
    assert_same_as_eager(transformers.AutoModel.from_config, config, device, run)


def test_a_model_that_adds_keys_only_to_a_tensor(device):
    sizes = dict.fromkeys(("head_dim", "q_lora_rank", "o_lora_rank", "moe_intermediate_size"), 16)
    sizes |= {"n_routed_experts": 2, "num_experts_per_tok": 2, "o_groups": 1, "num_key_value_heads": 1}
    config = transformers.AutoConfig.for_model(
        "deepseek_v4",
        **TEXT | sizes,
        partial_rotary_factor=0.5,
        sliding_window=4,
        mlp_layer_types=["moe"],
        layer_types=["heavily_compressed_attention"],
        compress_rates={"compressed_sparse_attention": 4, "heavily_compressed_attention": 8},
    )
    build = functools.partial(transformers.AutoModel.from_config, experts_implementation="eager")
    assert_same_as_eager(build, config, device, lambda m: m(torch.arange(20, device=device)[None]).last_hidden_state)


def test_a_model_that_takes_its_mask_for_boolean(device):
    sizes = {"num_mel_bins": 16, "subsampling_factor": 2, "subsampling_conv_channels": 8, "initializer_range": 0.2}
    config = transformers.AutoConfig.for_model(
        "nemotron_asr_streaming_encoder", **SMALL | sizes, sliding_window=5, default_num_lookahead_tokens=1
    )
    sound = torch.randn(1, 40, 16, device=device).half()
    models = (make(transformers.AutoModel.from_config, config, each, device) for each in ("sdpa", "attnjit"))
    expected, got = (model(sound).last_hidden_state.float() for model in models)
    assert (got - expected).norm() < 0.01 * expected.norm()


def test_a_model_that_looks_up_its_attention_class_is_refused():
    config = transformers.GitConfig(**TEXT, vision_config={**SMALL, "image_size": 16})
    with pytest.raises(attnjit.UnsupportedError, match="attention classes of its own"):
        transformers.AutoModel.from_config(config, attn_implementation="attnjit")


def mask_functions(device):
    """Each with the size of its window, and the spec's `mask` and the tensors that it should come to."""
    utils = transformers.masking_utils
    parts = torch.tensor([[0, 0, 0, 1, 1, 1, 1, 2, 2], [0, 1, 1, 1, 1, 1, 1, 1, 2]], device=device)
    causal = utils.causal_mask_function
    return {
        "causal": (causal, None, {"causal": True}, "kv_lens"),
        "window": (utils.sliding_window_causal_mask_function(3), 3, {"window": 3}, "kv_lens"),
        "local": (
            utils.sliding_window_bidirectional_mask_function(2),
            2,
            {"causal": False, "window": 3, "window_right": 2},
            "",
        ),
        "packed": (
            utils.and_masks(causal, utils.packed_sequence_mask_function(parts)),
            None,
            {"causal": False},
            "key_ranges",
        ),
        "image": (
            utils.or_masks(causal, utils.blockwise_overlay(parts % 2 - 1)),
            None,
            {"causal": False},
            "key_ranges",
        ),
        "strided": (
            lambda b, h, q, key: (q - key) % 2 == 0,
            None,
            {"causal": False, "custom": True},
            "mask_bits mask_indptr",
        ),
    }


@pytest.mark.parametrize("kind", ["causal", "window", "local", "packed", "image", "strided"])
@pytest.mark.parametrize("padding", ["111111111", "001111111", "111111100", "110011111"])
def test_a_mask_is_its_cheapest_rule_and_equals_the_tensor(device, monkeypatch, kind, padding):
    monkeypatch.setattr(attnjit._mask_rule, "_PAIRS_AT_ONCE", 4 * 2 * 9)
    function, size, rule, tensors = mask_functions(device)[kind]
    keep = torch.tensor([[1] * 9, list(map(int, padding))], device=device).bool()
    given = {"mask_function": function, "attention_mask": keep, "local_size": size, "device": device}
    mask = attnjit.transformers.make_mask(2, 6, 9, 3, **given)
    if padding == "111111111":
        assert (mask.rule.mask, list(mask.rule.tensors)) == (rule, tensors.split())
    elif padding != "110011111" and kind != "strided":
        assert (mask.rule.mask, mask.rule.keep) == (rule, None)
        assert "key_ranges" in mask.rule.tensors

    expected = transformers.masking_utils.eager_mask(2, 6, 9, 3, **given)
    q, k, v = layer_inputs(device)
    out, sees_a_key = attend(q, k, v, mask), (expected == 0).any(-1)[:, 0]
    reference = torch.nn.functional.scaled_dot_product_attention(q.float(), k.float(), v.float(), expected)
    torch.testing.assert_close(out[sees_a_key].float(), reference.transpose(1, 2)[sees_a_key], atol=5e-3, rtol=0)
    assert not out[~sees_a_key].any()
    assert mask.tensor is None
    assert torch.equal(mask, expected)


def test_code_may_read_a_mask_as_the_tensor_of_eager_attention():
    scores = torch.ones(1, 1, 2, 2)
    reads = [
        lambda mask: scores + mask,
        lambda mask: scores.clone().add_(mask),
        lambda mask: mask[..., :1],
        lambda mask: 1.0 - mask,
        lambda mask: mask == 0,
        lambda mask: mask.bool(),
        lambda mask: mask.to(torch.float64),
        lambda mask: mask.repeat(1, 2, 1, 1),
        lambda mask: torch.zeros(mask.size(), dtype=mask.dtype, device=mask.device),
        lambda mask: torch.cat([mask, scores]),
        lambda mask: torch.nn.functional.pad(mask, (0, 1)),
    ]
    for read in reads:
        assert torch.equal(
            read(attnjit.transformers.make_mask(1, 2, 2)), read(transformers.masking_utils.eager_mask(1, 2, 2))
        )


def test_a_mask_that_the_model_has_changed_counts(device):
    mask = attnjit.transformers.make_mask(2, 6, 9, 3, dtype=torch.float16, device=device)
    assert mask.to(device).contiguous() is mask
    mask[..., :2] = -torch.inf
    q, k, v = layer_inputs(device)
    visible = torch.ones(6, 9, dtype=torch.bool, device=device).tril(3) & (torch.arange(9, device=device) >= 2)
    assert_sees(attend(q, k, v, mask), q, k, v, visible)


def test_masks_for_each_head_join_a_position_bias(device):
    q, k, v = layer_inputs(device)
    visible, bias = torch.rand(2, 2, 6, 9, device=device) < 0.8, torch.randn(1, 2, 6, 9, device=device).half()
    visible[..., 0] = True
    assert_sees(attend(q, k, v, visible, position_bias=bias), q, k, v, torch.where(visible, bias.float(), -torch.inf))


def test_cu_seq_lens_keep_packed_sequences_apart(device):
    q, k, v = (x[:1] for x in layer_inputs(device, keys=6))
    part = torch.tensor([0, 0, 1, 1, 1, 2], device=device)
    out = attend(q, k, v, None, is_causal=True, cu_seq_lens_q=torch.tensor([0, 2, 5, 6], dtype=torch.int32))
    assert_sees(out, q, k, v, (part[:, None] == part).tril())
