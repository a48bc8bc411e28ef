import copy
import os
from typing import Any

import pytest
from torch_helpers import specs_in_use

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

import attnjit.transformers  # noqa: E402

SIZES = {
    "vocab_size": 256,
    "hidden_size": 128,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 64,
    "pad_token_id": 0,
    "eos_token_id": None,
    "initializer_range": 0.08,  # Large enough that attention is far from uniform.
}
FAMILIES: dict[str, dict[str, Any]] = {
    "llama": {},
    "qwen3": {},
    "gemma2": {"sliding_window": 16, "attn_logit_softcapping": 2.0, "query_pre_attn_scalar": 48},
    "mistral": {"sliding_window": 16},
    # Every expert is used, since a near tie between two would swamp all other errors.
    "gpt_oss": {"sliding_window": 16, "num_local_experts": 2, "num_experts_per_tok": 2},
}
PROMPT = 24
TRACES_MODELS = torch.__version__ >= "2.7"  # 2.6 fails on transformers' own wrappers of a model, with any attention.


def build(family: str, device: str) -> dict[str, Any]:
    """The same weights with fp32 eager attention, bf16 eager attention and attnjit."""
    config = transformers.AutoConfig.for_model(family, **SIZES, **FAMILIES[family])
    models = {}
    for name, implementation in (("exact", "eager"), ("eager", "eager"), ("attnjit", "attnjit")):
        torch.manual_seed(0)
        model = transformers.AutoModelForCausalLM.from_config(
            copy.deepcopy(config), attn_implementation=implementation, experts_implementation="eager"
        )
        for parameter_name, parameter in model.named_parameters():
            if parameter_name.endswith("sinks"):
                parameter.data.uniform_(0, 4)
            parameter.data = parameter.data.bfloat16().to(torch.float32 if name == "exact" else torch.bfloat16)
        models[name] = model.to(device).eval()
    return models


def padded_batch(device: str, length: int) -> tuple[Any, Any]:
    mask = torch.arange(length, device=device) >= torch.tensor([[0], [7], [PROMPT - 1]], device=device)
    return torch.randint(1, 256, (3, length), device=device) * mask, mask.long()


def assert_as_close_as_eager(logits: dict[str, Any]) -> None:
    eager, ours = (float((logits[name].float() - logits["exact"]).norm()) for name in ("eager", "attnjit"))
    print(f"attnjit's error is {ours / eager:.2f} of bf16 eager's")
    assert eager < 0.1 * float(logits["exact"].norm())
    assert ours <= 2 * eager


@torch.no_grad()
def stepwise_logits(model: Any, tokens: Any, mask: Any, cache: Any = None) -> Any:
    """Of the real tokens, from a prefill and then one step for each further token."""
    positions, steps = (mask.cumsum(1) - 1).clamp(min=0), []
    for begin, end in ((0, PROMPT), *((at, at + 1) for at in range(PROMPT, tokens.shape[1]))):
        result = model(tokens[:, begin:end], mask[:, :end], positions[:, begin:end], past_key_values=cache)
        cache = result.past_key_values
        steps.append(result.logits)
    return torch.cat(steps, dim=1)[mask.bool()]


@pytest.mark.parametrize("family", FAMILIES)
def test_left_padded_prefill_and_32_decode_steps(device: str, family: str) -> None:
    tokens, mask = padded_batch(device, PROMPT + 32)
    assert_as_close_as_eager({name: stepwise_logits(m, tokens, mask) for name, m in build(family, device).items()})


@pytest.mark.parametrize("family", ["llama", "mistral"])
def test_static_cache(device: str, family: str) -> None:
    tokens, mask = padded_batch(device, PROMPT + 4)
    assert_as_close_as_eager(
        {
            name: stepwise_logits(model, tokens, mask, transformers.StaticCache(model.config, max_cache_len=40))
            for name, model in build(family, device).items()
        }
    )


@pytest.mark.parametrize("cache", ["dynamic", "static"])
def test_generate(device: str, cache: str) -> None:
    models, (tokens, mask) = build("llama", device), padded_batch(device, PROMPT)
    options = {"output_logits": True, "return_dict_in_generate": True, "disable_compile": True}
    result = models["attnjit"].generate(
        tokens, attention_mask=mask, max_new_tokens=4, cache_implementation=cache, **options
    )
    mask = torch.nn.functional.pad(mask, (0, 3), value=1)
    with torch.no_grad():
        inputs = (result.sequences[:, :-1], mask, (mask.cumsum(1) - 1).clamp(min=0))
        logits = {name: models[name](*inputs).logits[:, -4:] for name in ("exact", "eager")}
    assert_as_close_as_eager({**logits, "attnjit": torch.stack(result.logits, dim=1)})


@torch.no_grad()
def test_unpadded_and_packed_sequences(device: str) -> None:
    models, tokens = build("llama", device), torch.randint(1, 256, (2, 21), device=device)
    assert_as_close_as_eager({name: model(tokens).logits for name, model in models.items()})
    packed = {"position_ids": (torch.arange(21, device=device) % 9).expand(2, -1), "use_cache": False}
    assert_as_close_as_eager({name: model(tokens, **packed).logits for name, model in models.items()})


def in_one_graph(model: Any, **options: Any) -> Any:
    """A compiled copy, or if need be one whose layers are compiled."""
    model = copy.deepcopy(model)
    for part in [model] if TRACES_MODELS else model.model.layers:
        part.compile(fullgraph=True, backend="eager", **options)
    return model


@torch.no_grad()
def test_a_model_compiles_into_one_graph(device: str) -> None:
    model, (tokens, mask) = build("mistral", device)["attnjit"], padded_batch(device, PROMPT)
    compiled = in_one_graph(model)
    assert torch.equal(compiled(tokens, mask, use_cache=False).logits, model(tokens, mask, use_cache=False).logits)


@torch.no_grad()
def test_two_models_compile_with_dynamic_shapes(device: str) -> None:
    torch.compiler.reset()
    for family in ("llama", "gemma2"):
        model, (tokens, mask) = build(family, device)["attnjit"], padded_batch(device, PROMPT + 3)
        compiled = in_one_graph(model, dynamic=True)
        for length in (PROMPT, PROMPT + 3):
            inputs = {"input_ids": tokens[:, :length], "attention_mask": mask[:, :length], "use_cache": False}
            assert torch.equal(compiled(**inputs).logits, model(**inputs).logits)


@pytest.mark.parametrize("cache", ["dynamic", "static"])
@pytest.mark.parametrize("padding", [0, 3])
@pytest.mark.parametrize("family", ["llama", "mistral"])
def test_a_whole_generation_uses_one_spec(device, monkeypatch, family, padding, cache):
    specs = specs_in_use(monkeypatch)
    mask = (torch.arange(14, device=device) >= padding).long()[None]  # The window passes the padding on the way.
    options = {"max_new_tokens": 8, "cache_implementation": cache, "disable_compile": True}
    build(family, device)["attnjit"].generate(7 * mask, attention_mask=mask, **options)
    assert len(specs) == 1


if TRACES_MODELS:

    @pytest.mark.parametrize("family", ["llama", "mistral"])
    def test_a_static_generation_compiles_as_often_as_with_sdpa(device, family):
        model, tokens, graphs = build(family, device)["attnjit"], torch.randint(1, 256, (2, 12), device=device), {}
        config = transformers.CompileConfig(**({} if device == "cuda" else {"backend": "eager", "mode": None}))
        config._compile_all_devices = True
        for implementation in ("sdpa", "attnjit"):
            torch.compiler.reset()
            torch._dynamo.utils.counters.clear()
            twin = copy.deepcopy(model)
            twin.set_attn_implementation(implementation)
            result = twin.generate(
                tokens,
                attention_mask=torch.ones_like(tokens),
                max_new_tokens=4,
                cache_implementation="static",
                compile_config=config,
                output_logits=True,
                return_dict_in_generate=True,
            )
            graphs[implementation] = torch._dynamo.utils.counters["stats"]["unique_graphs"]
        assert graphs["attnjit"] == graphs["sdpa"] > 0
        with torch.no_grad():
            expected = model(result.sequences[:, :-1]).logits[:, -4:].float()
        assert (torch.stack(result.logits, dim=1) - expected).norm() < 0.03 * expected.norm()


@torch.no_grad()
def test_an_fp32_model_under_autocast(device: str) -> None:
    models, tokens = build("llama", device), torch.randint(1, 256, (2, 21), device=device)
    logits = {name: models[name](tokens).logits for name in ("exact", "eager")}
    with torch.autocast(device, torch.bfloat16):
        assert_as_close_as_eager({**logits, "attnjit": models["attnjit"].float()(tokens).logits})


@pytest.mark.filterwarnings("ignore:The `paged.` prefix")
@pytest.mark.parametrize(("family", "name"), [("llama", "paged|attnjit"), ("llama", "attnjit"), ("gemma2", "attnjit")])
def test_generate_batch(device, monkeypatch, family, name):
    specs = specs_in_use(monkeypatch)
    models, prompts = build(family, device), [torch.randint(1, 256, (n,)).tolist() for n in (5, 41, 14)]
    models["attnjit"].set_attn_implementation(name)
    page_size = "page_size" if hasattr(transformers.ContinuousBatchingConfig, "page_size") else "block_size"
    results = models["attnjit"].generate_batch(
        prompts,
        transformers.GenerationConfig(max_new_tokens=6, do_sample=False, eos_token_id=-1),
        transformers.ContinuousBatchingConfig(num_blocks=32, max_batch_tokens=32, **{page_size: 16}),
        progress_bar=False,
    )
    assert {spec.page_size for spec in specs} == ({0, 16} if family == "llama" else {0})
    assert len(results) == len(prompts)
    for result in results.values():
        new = torch.tensor(result.generated_tokens, device=device)
        tokens = torch.tensor([result.prompt_ids + result.generated_tokens[:-1]], device=device)
        logits = models["exact"](tokens).logits[0, -6:].detach()
        assert (logits.amax(1) - logits.gather(1, new[:, None])[:, 0]).max() < 0.1


def test_refusals(device: str) -> None:
    model, tokens = build("llama", device)["attnjit"], torch.ones(1, 5, dtype=torch.long, device=device)
    logits = model(tokens).logits
    with pytest.raises(attnjit.UnsupportedError, match="no gradients"):
        logits.sum().backward()
    with pytest.raises(attnjit.UnsupportedError, match="output_attentions"):
        model(tokens, output_attentions=True)
    with pytest.raises(attnjit.UnsupportedError, match=r"attention_mask is torch\.int64"):
        model(tokens, torch.zeros(1, 1, 5, 5, dtype=torch.long, device=device))
    model.model.layers[0].self_attn.attention_dropout = 0.1
    with pytest.raises(attnjit.UnsupportedError, match=r"dropout is 0\.1"):
        model.train()(tokens)
    with pytest.raises(attnjit.UnsupportedError, match="float32"):
        model.eval().float()(tokens)


@pytest.mark.skipif("ATTNJIT_TEST_MODEL" not in os.environ, reason="ATTNJIT_TEST_MODEL names no pretrained model")
def test_a_pretrained_model_writes_the_same_text(device: str) -> None:
    name = os.environ["ATTNJIT_TEST_MODEL"]
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    prompts = tokenizer(["The capital of France is", "One, two, three, four, five,"], return_tensors="pt", padding=True)
    texts = []
    for implementation in ("eager", "attnjit"):
        model = transformers.AutoModelForCausalLM.from_pretrained(
            name, dtype=torch.float16, attn_implementation=implementation
        )
        tokens = model.to(device).generate(**prompts.to(device), max_new_tokens=24, do_sample=False)
        texts.append(tokenizer.batch_decode(tokens, skip_special_tokens=True))
    print(texts[1])
    assert texts[0] == texts[1]


@pytest.mark.skipif("ATTNJIT_TEST_MODEL" not in os.environ, reason="ATTNJIT_TEST_MODEL allows no downloads")
def test_t5_translates_as_with_eager_attention(device: str) -> None:
    name, texts = "google-t5/t5-small", ["The house is wonderful.", "We walked along the river until it got dark."]
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    prompts = tokenizer([f"translate English to German: {text}" for text in texts], return_tensors="pt", padding=True)
    written = []
    for implementation in ("eager", "attnjit"):
        model = transformers.AutoModelForSeq2SeqLM.from_pretrained(
            name, dtype=torch.float16, attn_implementation=implementation
        )
        written.append(model.to(device).generate(**prompts.to(device), max_new_tokens=24).tolist())
    assert written[0] == written[1]
    assert tokenizer.decode(written[1][0], skip_special_tokens=True) == "Das Haus ist wunderbar."
