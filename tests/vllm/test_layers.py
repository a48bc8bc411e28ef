"""Each kind of layer, in a tiny random model."""

import models
import transformers
from engines import SIZES, check, save_random
from vllm.model_executor.layers.mamba import short_conv
from vllm.platforms import CpuArchEnum


def test_windows_and_softcap(tmp_path):
    check(tmp_path, models.gemma2(tmp_path))


def test_sinks(tmp_path):
    check(tmp_path, models.gpt_oss(tmp_path))


def test_chunks(tmp_path):
    config = transformers.Llama4TextConfig(
        **SIZES,
        intermediate_size_mlp=128,
        attention_chunk_size=16,
        no_rope_layers=[1, 0],
        moe_layers=[],
        interleave_moe_layer_step=3,
    )
    check(tmp_path, save_random(config, tmp_path), enforce_eager=True)  # vLLM has no full graphs for chunks.


def test_alibi(tmp_path):
    config = transformers.BloomConfig(vocab_size=128, hidden_size=192, n_head=3, n_layer=2, initializer_range=0.1)
    check(tmp_path, save_random(config, tmp_path))


def test_layers_that_share_a_cache(tmp_path):
    config = transformers.Gemma4TextConfig(
        **SIZES | {"num_hidden_layers": 4},
        global_head_dim=64,
        layer_types=["sliding_attention", "full_attention"] * 2,
        sliding_window=12,
        num_kv_shared_layers=2,
        vocab_size_per_layer_input=128,
        hidden_size_per_layer_input=16,
    )
    check(tmp_path, save_random(config, tmp_path))


def test_a_hybrid_model(tmp_path, monkeypatch):
    # vLLM has its convolution in plain torch for Arm alone.
    monkeypatch.setattr(type(short_conv.current_platform), "get_cpu_architecture", lambda *_: CpuArchEnum.ARM)
    sizes = SIZES | {"hidden_size": 256, "num_hidden_layers": 3, "tie_word_embeddings": True}
    config = transformers.Lfm2Config(
        **sizes, block_dim=256, conv_dim=256, layer_types=["full_attention", "conv", "full_attention"]
    )
    check(tmp_path, save_random(config, tmp_path))
