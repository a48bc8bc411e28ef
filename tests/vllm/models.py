"""Tiny random models. Each function saves one in a folder, and returns it in fp32."""

import torch
import transformers
from engines import SIZES, save_random
from vllm.model_executor.models import gpt_oss as vllm_gpt_oss


def llama(folder, **changes):
    return save_random(transformers.LlamaConfig(**SIZES | changes), folder)


def gemma2(folder):
    """A window in every other layer, and a softcap low enough to matter."""
    sizes = SIZES | {"tie_word_embeddings": True, "query_pre_attn_scalar": 64}
    return save_random(transformers.Gemma2Config(**sizes, sliding_window=12, attn_logit_softcapping=2.0), folder)


class NoExperts(torch.nn.Module):
    def __init__(self, *args, paired=False, **kwargs):
        super().__init__()
        self.paired = paired

    def forward(self, hidden):
        return (hidden.tanh(), None) if self.paired else hidden.tanh()


def gpt_oss(folder):
    """Sinks, and a window in every other layer. Its experts would need vLLM's own kernels, so both sides lack them."""
    vllm_gpt_oss.TransformerBlock.mlp_cls = NoExperts

    def adjust(model):
        for layer in model.model.layers:
            layer.self_attn.sinks.uniform_(0, 4)
            layer.mlp = NoExperts(paired=True)

    config = transformers.GptOssConfig(**SIZES, sliding_window=12, num_local_experts=2, num_experts_per_tok=2)
    return save_random(config, folder, adjust=adjust)


def deepseek(folder):
    """MLA with DeepSeek's head sizes, and no experts."""
    sizes = {key: value for key, value in SIZES.items() if key != "head_dim"} | {"num_key_value_heads": 4}
    config = transformers.DeepseekV3Config(**sizes, q_lora_rank=64, first_k_dense_replace=2)
    return save_random(config, folder)
