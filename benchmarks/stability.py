"""How many communities keep exactly their members when every hundredth document is added.

python -m benchmarks.stability CORPUS [--local]
"""

from contextlib import nullcontext

from benchmarks.measuring import corpus_parser, index, read_lines, scratch, stand_in, write_lines
from graphrag_assets.store.store import Store


def main() -> None:
    parser = corpus_parser(__doc__)
    parser.add_argument("--local", action="store_true", help="by the local method, not the stand-in")
    options = parser.parse_args()
    documents = read_lines(options.corpus)
    members = []
    with scratch() as folder, nullcontext() if options.local else stand_in() as server:
        for rows in ([row for place, row in enumerate(documents, 1) if place % 100], documents):
            index(write_lines(folder / "corpus.jsonl", rows), folder / "store", server)
            snapshot = Store(folder / "store").snapshot("default")
            members.append(set(map(frozenset, snapshot.read("communities")["entity_ids"].to_list())))
    before, after = members
    print(f"{len(before & after) / len(before):.1%} of {len(before):,} communities keep their members.")
    print(snapshot.manifest.outputs["communities"].notes)


if __name__ == "__main__":
    main()
