"""A cold build by Microsoft GraphRAG 3.3.0 and one by us, of the same corpus, by the same stand-in rules.

    python -m benchmarks.side_by_side CORPUS [--latency SECONDS] [--concurrency CALLS]

It installs the peer with uv, once, into its own environment.
"""

import shutil
import subprocess
from pathlib import Path

import polars as pl

from benchmarks.measuring import Cost, Server, corpus_parser, index, measured, scratch, stand_in
from graphrag_assets.nlp.normalise import name_key
from graphrag_assets.store.store import Store

PEER = Path.home() / ".cache" / "graphrag-peer"
# Its always-on memory profiler multiplies its CPU time, so that is off, in its favour.
LAUNCH = "import tracemalloc; tracemalloc.start = lambda *_: None; from graphrag.cli.main import app; app()"


def run_peer(corpus: Path, root: Path, server: Server) -> Cost:
    if not (PEER / "bin" / "graphrag").exists():
        subprocess.run(["uv", "venv", "-q", PEER], check=True)
        install = ["uv", "pip", "install", "-q", "--compile-bytecode", "-p", PEER, "graphrag==3.3.0"]
        subprocess.run(install, check=True)
    (root / "input").mkdir(parents=True)
    shutil.copyfile(corpus, root / "input" / "corpus.jsonl")
    shutil.copyfile(Path(__file__).parent / "peer" / "settings.yaml", root / "settings.yaml")
    variables = {"STUB_PORT": str(server.port), "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    return measured([PEER / "bin" / "python", "-c", LAUNCH, "index", "--root", root], variables)


def price(server: Server) -> int:
    """In prompt tokens. Providers charge about four times as much for a completion token."""
    used = server.chat()
    return int(used["prompt_tokens"] + 4 * used["completion_tokens"])


def overlap(theirs: Path, store: Path) -> str:
    """The share of the peer's names that are a title or alias of ours, and of its pairs that we relate."""
    ours = Store(store).snapshot("default")
    entities = ours.read("entities").select("id", "title", "aliases").iter_rows()
    ids = {name_key(name): entity for entity, title, aliases in entities for name in (title, *aliases)}
    related = set(map(frozenset, ours.read("relationships").select("source_id", "target_id").iter_rows()))
    names = [name_key(name) in ids for name in pl.read_parquet(theirs / "entities.parquet")["title"]]
    pairs = [
        frozenset(ids.get(name_key(name)) for name in ends) in related
        for ends in pl.read_parquet(theirs / "relationships.parquet").select("source", "target").iter_rows()
    ]
    return (
        f"{sum(names) / len(names):.1%} of its {len(names):,} names, and "
        f"{sum(pairs) / len(pairs):.1%} of its {len(pairs):,} relationships"
    )


def main() -> None:
    parser = corpus_parser(__doc__)
    parser.add_argument("--latency", type=float, default=0, help="seconds for each reply")
    parser.add_argument("--concurrency", help="also run ours with this limit; the peer's own is 25")
    options = parser.parse_args()
    with scratch() as folder:
        with stand_in(options.latency, "benchmarks.peer.stand_in") as server:
            peer = run_peer(options.corpus, folder / "peer", server)
            reports = pl.read_parquet(folder / "peer" / "output" / "community_reports.parquet").height
            print(f"Peer: {peer}\n  chat {server.chat()}, {reports:,} reports", flush=True)
            peer_price = price(server)
        for limit in dict.fromkeys([None, options.concurrency]):
            store, flags = folder / f"ours-{limit}", ["--concurrency", limit] if limit else []
            with stand_in(options.latency) as server:
                ours = index(options.corpus, store, server, *flags)
                print(f"Ours {' '.join(flags)}: {ours}\n  chat {server.chat()}\n  rows {ours.json['rows']}")
                paid = price(server)
            print(f"  price {paid:,}: {paid / peer_price:.1%} of the peer's {peer_price:,}")
            print(f"  {ours.wall / peer.wall:.3f} of the peer's wall time")
            print(f"  {overlap(folder / 'peer' / 'output', store)}", flush=True)


if __name__ == "__main__":
    main()
