"""Races the functions of attnjit.compat against their originals, on the same arguments.

    python tools/bench/race_compat.py [REGEX] --original sdpa|flex|flash3 [--libraries FOLDER] [--output FOLDER]

Unlike in race.py, a time has all that a call launches, its schedule too. flash3 needs --libraries.
"""

import functools
import sys

import race
import race_libraries
import race_peers
import torch
from race_inputs import Call, Inputs

from attnjit import compat


def flash(x: Inputs) -> Call | None:
    """The function that a user of FlashAttention would call."""
    if not any(x.needs <= offers for offers in race_libraries.FLASH3_OFFERS.values()) or x.q.dtype != x.k.dtype:
        return None
    q, (k, v) = x.q, (x.k_pages, x.v_pages) if x.page_size else (x.k, x.v)
    options = {"softmax_scale": x.spec["scale"], "causal": x.causal, "softcap": x.softcap, "sinks": x.sinks}
    options["window_size"] = race_peers.flash_window(x)
    if x.latent and x.dim > x.v_dim:
        (options["qv"], q), k = q.split([x.v_dim, x.dim - x.v_dim], -1), k[..., x.v_dim :]
    if x.page_size:
        options.update(cache_seqlens=x.ints(x.kv_lens), page_table=x.page_table)
        options.update(cu_seqlens_q=x.q_indptr, max_seqlen_q=max(x.q_lens))
        return functools.partial(compat.flash_attn_with_kvcache, q, k, v, **options)
    if x.uniform and "qv" not in options:
        return functools.partial(compat.flash_attn_func, *x.batched(), **options)
    lengths = (x.q_indptr, x.kv_indptr, max(x.q_lens), max(x.kv_lens))
    return functools.partial(compat.flash_attn_varlen_func, q, k, v, *lengths, **options)


def flash3(build: str, x: Inputs) -> Call | None:
    return race_libraries.flash3(build, x, bool(x.page_size), schedules_once=False)


CONTESTS: dict[str, dict[str, race_peers.Peer]] = {
    "flash3": {
        "attnjit": flash,
        **{f"flash3/{build}": functools.partial(flash3, build) for build in race_libraries.FLASH3_FILES},
    },
    "sdpa": {
        "attnjit": functools.partial(race_peers.sdpa, function=compat.scaled_dot_product_attention),
        "sdpa": functools.partial(race_peers.sdpa, function=torch.nn.functional.scaled_dot_product_attention),
    },
    "flex": {
        "attnjit": functools.partial(race_peers.flex_attention, function=compat.flex_attention, compiles=False),
        "flex-compiled": race_peers.flex_attention,
    },
}


def main() -> int:
    parser = race.common_arguments(__doc__)
    parser.add_argument("--original", choices=CONTESTS, required=True, help="whose stand-ins to race")
    args = parser.parse_args()
    peers = CONTESTS[args.original]
    if args.original == "flash3":
        if not args.libraries:
            parser.error("--original flash3 needs --libraries")
        loaded = race_libraries.load(args.libraries)
        peers = {name: peer for name, peer in peers.items() if name == "attnjit" or name in loaded}
    if not torch.cuda.is_available():
        parser.error("there is no GPU")

    rows = (race.race(each, Inputs, peers, args.sustained) for each in race.list_workloads(args.attnjit, args.pattern))
    columns = list(dict.fromkeys(name.partition("/")[0] for name in peers))
    return race.run_races(args, (row for row in rows if row.microseconds or row.faults), columns)


if __name__ == "__main__":
    sys.exit(main())
