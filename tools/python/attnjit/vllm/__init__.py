"""attnjit as an attention back end of vLLM: `vllm serve MODEL --attention-backend ATTNJIT`."""

import logging
from typing import Any

NAME = "ATTNJIT"


def register() -> None:
    """vLLM calls this in each of its processes, whichever back end was chosen, so it imports no more of attnjit."""
    import vllm

    try:
        from vllm.v1.attention.backends.mla.prefill.registry import MLAPrefillBackendEnum
        from vllm.v1.attention.backends.registry import AttentionBackendEnum

        _member_of(AttentionBackendEnum, "backend.Backend")
        _member_of(MLAPrefillBackendEnum, "mla_prefill.Prefill")
    except (ImportError, AttributeError):  # Raising would stop a vLLM that never asked for attnjit.
        logging.getLogger(__name__).warning("The %s back end needs vLLM 0.35, not %s", NAME, vllm.__version__)


def _member_of(registry: Any, path: str) -> Any:
    if NAME not in registry.__members__:
        member = registry.register(NAME, f"{__name__}.{path}")
        # A spawned worker unpickles its config before it loads plug-ins, so the name has to register itself.
        member.__reduce_ex__ = lambda protocol: (_member_of, (registry, path))
    return registry[NAME]
