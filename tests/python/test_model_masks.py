"""transformers models that make or use their masks in ways of their own match eager attention, or are refused."""

import copy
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
    with pytest.raises(attnjit.UnsupportedError, match=r"made for \[2, 1, 6, 6\], and a layer needs \[2, 1, 6, 9\]"):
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


@pytest.mark.parametrize(
    ("family", "missing"),
    [
        ("mpnet", "reads its attention mask"),
        ("doge", "reads its attention mask"),
        ("layoutlm", "no additive"),
        ("t5", "position_bias"),
    ],
)
def test_a_refusal_says_what_is_missing(device, family, missing):
    model = make(
        transformers.AutoModel.from_config, transformers.AutoConfig.for_model(family, **TEXT), "attnjit", device
    )
    tokens = torch.arange(6, device=device)[None]
    with pytest.raises(attnjit.UnsupportedError, match=missing):
        (model.encoder if family == "t5" else model)(input_ids=tokens, attention_mask=(tokens > 0).long())


def test_a_model_that_looks_up_its_attention_class_is_refused():
    config = transformers.GitConfig(**TEXT, vision_config={**SMALL, "image_size": 16})
    with pytest.raises(attnjit.UnsupportedError, match="attention classes of its own"):
        transformers.AutoModel.from_config(config, attn_implementation="attnjit")


def test_code_that_reads_a_mask_is_refused_however_it_does_so():
    mask, scores = attnjit.transformers.make_mask(1, 2, 2), torch.zeros(1, 1, 2, 2)
    assert not hasattr(mask, "masked_fill")
    reads = [
        lambda: scores + mask,
        lambda: mask[..., :1],
        lambda: 1.0 - mask,
        lambda: mask == 0,
        lambda: mask.bool(),
        lambda: mask.repeat(1, 2, 1, 1),
        lambda: scores.masked_fill(mask, 0),
        lambda: torch.cat([mask, scores]),
        lambda: torch.nn.functional.pad(mask, (0, 1)),
    ]
    for read in reads:
        with pytest.raises(attnjit.UnsupportedError, match="reads its attention mask"):
            read()
