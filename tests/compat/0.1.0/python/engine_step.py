"""The skeleton of an engine: a page allocator, a cache write and attention, for prompts and decodes in one batch.

python examples/python/engine_step.py
"""

import torch

import attnjit

LAYERS, PAGES = 2, 64


@torch.no_grad()
def main() -> None:
    on_gpu = torch.cuda.is_available()
    device, site = ("cuda", "cuda") if on_gpu else ("cpu", "emulator")
    spec = attnjit.Spec(heads=8, kv_heads=2, head_dim=128, page_size=16)
    planner = attnjit.Planner(site)
    attention, writer = planner.load(spec), planner.load(spec, "append")

    capacity = attnjit.Capacity(requests=4, query_tokens=256)
    workspace = torch.empty(attention.workspace_bytes(capacity), dtype=torch.uint8, device=device)
    caches = torch.empty(LAYERS, 2, PAGES, 16, 2, 128, dtype=torch.bfloat16, device=device)
    pages = attnjit.PagedCache(spec, pages=PAGES, requests=4, max_len=512, device=site)
    pages.admit(7)
    pages.admit(8)

    for new_tokens in ({7: 40}, {7: 1, 8: 25}, {7: 1, 8: 1}):
        batch = pages.extend(new_tokens)
        step = attention.schedule(batch, capacity, workspace)
        for k_cache, v_cache in caches:
            qkv = torch.randn(sum(new_tokens.values()), 8 + 2 * 2, 128, dtype=torch.bfloat16, device=device)
            out = torch.empty_like(qkv[:, :8])
            writer.append(batch, qkv=qkv, k_cache=k_cache, v_cache=v_cache)
            attention.run(step, q=qkv[:, :8], k=k_cache, v=v_cache, out=out)
            assert out.isfinite().all()
        print(f"{new_tokens}: the requests now have {pages.length(7)} and {pages.length(8)} tokens")


if __name__ == "__main__":
    main()
