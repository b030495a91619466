"""How closely extraction keeps to a quota, as the server sees it, with replies that take two seconds.

python -m benchmarks.quota CORPUS --requests-per-minute 3000
python -m benchmarks.quota CORPUS --tokens-per-minute 4000000
"""

import numpy as np

from benchmarks.measuring import corpus_parser, index, scratch, stand_in

WINDOW_SECONDS = 10


def main() -> None:
    parser = corpus_parser(__doc__)
    quotas = parser.add_mutually_exclusive_group(required=True)
    quotas.add_argument("--requests-per-minute", type=int)
    quotas.add_argument("--tokens-per-minute", type=int)
    options = parser.parse_args()
    unit = "requests" if options.requests_per_minute else "tokens"
    quota = options.requests_per_minute or options.tokens_per_minute
    with scratch() as folder, stand_in(2) as server:
        index(options.corpus, folder, server, f"--{unit}-per-minute", quota)
        calls = sorted((call for call in server.get("arrivals") if call[0] != "embed"), key=lambda c: c[1])
    tasks, times, sent, received, caps = map(np.array, zip(*calls, strict=True))
    # Providers charge a call its output cap, or what it uses if that is more.
    charges = np.ones(len(calls)) if unit == "requests" else np.maximum(sent + received, caps)
    before = np.append(0, np.cumsum(charges))
    last = np.flatnonzero(np.isin(tasks, ["extract", "glean"]))[-1]
    busiest = (before[np.searchsorted(times, times + WINDOW_SECONDS)] - before[:-1]).max()
    seconds = times[last] - times[0]
    print(f"Extraction, first call to last: {60 * before[last] / seconds / quota:.1%} of the quota")
    print(f"  over {last + 1:,} calls in {seconds:.1f} s")
    print(f"The run's busiest {WINDOW_SECONDS} s: {60 * busiest / WINDOW_SECONDS / quota:.1%}")


if __name__ == "__main__":
    main()
