"""A dry run's estimate for a new collection, beside what the build then uses.

python -m benchmarks.estimate CORPUS
"""

from pathlib import Path

from benchmarks.measuring import corpus_parser, index, scratch, stand_in


def main(corpus: Path) -> None:
    with scratch() as folder, stand_in() as server:
        said = index(corpus, folder, server, "--dry-run").json
        used = index(corpus, folder, server).json["usage"]
        first_pass = server.get("stats")["extract"]["prompt_tokens"]
    estimated = next(iter(said["stages"].values()))["likely"]["prompt_tokens"]
    print(f"First pass, prompt tokens: estimated {estimated:,}, used {first_pass:,}")
    for name in ("calls", "prompt_tokens", "completion_tokens"):
        low, high = (said["range"][end][name] for end in ("low", "high"))
        print(f"All {name}: estimated {said['estimate'][name]:,} ({low:,} to {high:,}), used {used[name]:,}")


if __name__ == "__main__":
    main(corpus_parser(__doc__).parse_args().corpus)
