"""Encoders, cross attention, and images inside a causal prompt."""

import numpy as np
import pytest
import safetensors.torch
import tokenizers
import torch
import transformers
from engines import SIZES, TOLERANCE, VOCABULARY, generate, largest_error, random_prompts, save_random, serving
from PIL import Image

ENCODER = {"vocab_size": VOCABULARY, "hidden_size": 128, "intermediate_size": 128, "num_attention_heads": 2}
ENCODER |= {"num_hidden_layers": 2, "initializer_range": 0.1, "max_position_embeddings": 128, "pad_token_id": 0}


def small_tokenizer():
    marks = {"boi_token": "<start_of_image>", "eoi_token": "<end_of_image>", "image_token": "<image_soft_token>"}
    words = ["<pad>", "<eos>", "<bos>", "<unk>", *marks.values(), "\n", "\n\n", "\n\n\n", "\n\n\n\n", *"abcdefgh"]
    splitter = tokenizers.Tokenizer(tokenizers.models.WordLevel({word: i for i, word in enumerate(words)}, "<unk>"))
    splitter.pre_tokenizer = tokenizers.pre_tokenizers.Split(tokenizers.Regex(r"\n+|."), "isolated")
    return transformers.PreTrainedTokenizerFast(tokenizer_object=splitter, extra_special_tokens=marks)


@pytest.mark.parametrize(
    "config",
    [transformers.BertConfig(**ENCODER), transformers.ModernBertConfig(**ENCODER, local_attention=8)],
    ids=["unmasked", "two_sided_window"],
)
def test_an_encoder(tmp_path, config):
    reference = save_random(config, tmp_path, transformers.AutoModel)
    small_tokenizer().save_pretrained(tmp_path)
    pooling = {"task": "token_embed", "use_activation": False}
    with serving(
        tmp_path, runner="pooling", skip_tokenizer_init=False, max_num_batched_tokens=128, pooler_config=pooling
    ) as llm:
        results = [
            llm.encode(batch, pooling_task="token_embed") for batch in (random_prompts(41, 3, 18), random_prompts(5, 6))
        ]
    for result in results[0] + results[1]:
        expected = reference(torch.tensor([result.prompt_token_ids])).last_hidden_state[0]
        torch.testing.assert_close(result.outputs.data.float(), expected, atol=TOLERANCE, rtol=0)


def test_cross_attention(tmp_path):
    """Whisper, with a random model that hears one second."""
    processor = transformers.AutoProcessor.from_pretrained("openai/whisper-tiny", chunk_length=1)
    processor.save_pretrained(tmp_path)
    sizes = {
        f"{side}_{key}": size
        for side in ("encoder", "decoder")
        for key, size in (("layers", 2), ("attention_heads", 2), ("ffn_dim", 128))
    }
    config = transformers.WhisperConfig(**sizes, d_model=128, max_source_positions=50, init_std=0.1)
    reference = save_random(config, tmp_path, transformers.AutoModelForSpeechSeq2Seq)
    sounds = [np.random.default_rng(seed).normal(0, 0.1, 16000).astype("float32") for seed in (0, 1)]
    prompts = [
        {"prompt": "<|startoftranscript|><|en|>", "multi_modal_data": {"audio": (sound, 16000)}} for sound in sounds
    ]
    with serving(tmp_path, skip_tokenizer_init=False, max_num_batched_tokens=128) as llm:
        results = generate(llm, prompts, tokens=2)
    for result, sound in zip(results, sounds, strict=True):
        features = processor(sound, sampling_rate=16000, return_tensors="pt").input_features
        assert largest_error([result], lambda ids, heard=features: reference(heard, decoder_input_ids=ids)) < TOLERANCE


def test_images_are_bidirectional(tmp_path):
    pixels = transformers.Gemma3ImageProcessor(size={"height": 24, "width": 24})
    processor = transformers.Gemma3Processor(pixels, small_tokenizer(), image_seq_length=9)
    processor.save_pretrained(tmp_path)
    text = SIZES | {"sliding_window": 12, "layer_types": ["sliding_attention", "full_attention"]}
    config = transformers.Gemma3Config(
        text_config=text | {"query_pre_attn_scalar": 64, "tie_word_embeddings": True},
        vision_config={
            "hidden_size": 64,
            "intermediate_size": 64,
            "num_hidden_layers": 1,
            "num_attention_heads": 1,
            "image_size": 24,
            "patch_size": 8,
        },
        mm_tokens_per_image=9,
        boi_token_index=4,
        eoi_token_index=5,
        image_token_index=6,
    )

    def adjust(model):  # It starts as zeros, which would make all of an image's tokens the same.
        model.model.multi_modal_projector.mm_input_projection_weight.normal_(0, 0.1)

    reference = save_random(config, tmp_path, transformers.AutoModelForImageTextToText, adjust)
    weights = safetensors.torch.load_file(tmp_path / "model.safetensors")  # vLLM knows the published names.
    weights = {name.replace("vision_tower.", "vision_tower.vision_model."): each for name, each in weights.items()}
    safetensors.torch.save_file(weights, tmp_path / "model.safetensors")
    images = [Image.fromarray(each) for each in np.random.default_rng(0).integers(0, 256, (2, 24, 24, 3), np.uint8)]
    prompts = [
        {"prompt": f"{before}<start_of_image>cab", "multi_modal_data": {"image": image}}
        for before, image in zip(("a", "bad" * 8), images, strict=True)
    ]
    with serving(tmp_path, skip_tokenizer_init=False) as llm:
        with_images, without = generate(llm, prompts), generate(llm, random_prompts(20))

    for result, image in zip(with_images, images, strict=True):

        def sees_the_image(ids, image=image):
            return reference(ids, **pixels(image, return_tensors="pt"), token_type_ids=(ids == 6).long())

        assert largest_error([result], sees_the_image) < TOLERANCE
    assert largest_error(without, reference) < TOLERANCE
