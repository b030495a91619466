"""Fit the weights of the ranking's signals, on the questions that the retrieval benchmark does not hold out.

    uv run --with jax python -m benchmarks.fit_ranking DATA --stores DIR

It rewrites graphrag_assets/query/weights.py. The paths that it learns from are those that the present
weights take, so after adding a signal (with weight 0) run it twice.
"""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from scipy.optimize import minimize

from benchmarks.retrieval import parser, questions_of, store_of
from graphrag_assets.llm.minilm import load_minilm
from graphrag_assets.query import weights
from graphrag_assets.query.question import read_question
from graphrag_assets.query.ranking import STARTS, Walk
from graphrag_assets.query.reader import Reader, best
from graphrag_assets.query.signals import CANDIDATES
from graphrag_assets.store.files import replace_file

UNITS = 96
MOST_QUESTIONS = 250
SHRINKAGE = 5e-4
# More of any other signal must never count against a text unit, whatever these sets would suggest.
MAY_BE_NEGATIVE = {"bias", "others_about_named", "step", "second_step", "alike"}


def example(text, gold, reader):
    """The walk for one question, as arrays over its likeliest text units."""
    walk = Walk(read_question(text, load_minilm().embed([text])[0], reader), reader)
    chances = walk.starts.copy()
    for path in walk.paths:
        chances[path.step.units] += path.onward
    chances[[path.units[-1] for path in walk.paths]] += 1
    units = best(chances, UNITS)
    places = np.full(len(chances), UNITS)
    places[units] = np.arange(UNITS)
    start, firsts = walk.signals.start(), [path.units[0] for path in walk.paths[:STARTS]]
    documents = [reader.document_of(unit)["id"] for unit in units]
    parents = [firsts.index(path.units[0]) for path in walk.paths[STARTS:]]
    return {
        "start": np.stack([start[name][units] for name in weights.START], axis=-1),
        "step": [np.stack([p.step.signals[name] for name in weights.STEP], axis=-1) for p in walk.paths],
        "targets": [places[path.step.units] for path in walk.paths],
        "firsts": places[firsts],
        "seconds": [
            parent * CANDIDATES + walk.paths[parent].step.units.tolist().index(path.units[1])
            for parent, path in zip(parents, walk.paths[STARTS:], strict=True)
        ],
        "gold": [
            document in gold and document not in documents[:at] for at, document in enumerate(documents)
        ],
        "other": [document not in gold for document in documents],
    }


def chances(values, case):
    """`ranking.rank` again, so that it can be differentiated."""
    bias, leads_on, contest, start, step = jnp.split(values, [1, 2, 3, 3 + len(weights.START)])
    odds = jnp.exp(case["step"] @ step)
    total = 1 + odds.sum(axis=1)
    logits = bias + case["start"] @ start
    logits = (
        (logits - contest * jax.nn.logsumexp(logits))
        .at[case["firsts"]]
        .add(leads_on * jnp.log(total[:STARTS]))
    )
    starts, moves = jax.nn.sigmoid(logits), odds / total[:, None]
    first = starts[case["firsts"], None] * moves[:STARTS]
    onward = jnp.concatenate([first, first.ravel()[case["seconds"], None] * moves[STARTS:]])
    missed = jnp.zeros(UNITS + 1).at[case["targets"]].add(jnp.log1p(-onward))[:UNITS]
    return -jnp.expm1(missed - jax.nn.softplus(logits))


def loss(values, cases, shares):
    chance = jax.vmap(chances, (None, 0))(values, cases)
    # A wanted unit that is missed costs more than an unwanted one that is shown.
    each = cases["gold"] * jnp.log(chance + 1e-3) + 0.3 * cases["other"] * jnp.log(1.001 - chance)
    return SHRINKAGE * (values[1:] ** 2).sum() - each.sum(axis=1) @ shares


def fit(sets):
    cases = {key: jnp.array(np.array([c[key] for cs in sets for c in cs])) for key in sets[0][0]}
    shares = np.concatenate([np.full(len(cs), len(cs) ** -0.5) for cs in sets])
    names = ["bias", "leads_on", "contest", *weights.START, *weights.STEP]
    slope = jax.jit(jax.value_and_grad(loss))
    return minimize(
        lambda values: tuple(np.asarray(part, float) for part in slope(values, cases, shares / shares.sum())),
        [weights.BIAS, weights.LEADS_ON, weights.CONTEST, *weights.START.values(), *weights.STEP.values()],
        jac=True,
        bounds=[(None if name in MAY_BE_NEGATIVE else 0, None) for name in names],
        options={"maxiter": 120},
    ).x


def write(values):
    numbers = iter(f"{value:.1f}" for value in values)
    lines = [f'"""{weights.__doc__}"""', ""]
    lines += [f"{name} = {next(numbers)}" for name in ("BIAS", "LEADS_ON", "CONTEST")]
    for table in ("START", "STEP"):
        lines += [
            f"{table} = {{",
            *(f'    "{name}": {next(numbers)},' for name in getattr(weights, table)),
            "}",
        ]
    replace_file(Path(weights.__file__), "\n".join(lines) + "\n")


def examples(options, name):
    reader = Reader(store_of(options.data, name, options.stores).snapshot("default"))
    questions = [q for q in questions_of(options.data, name) if not q["held_out"]][:MOST_QUESTIONS]
    # People often type without capitals.
    texts = [q["question"] if place % 4 else q["question"].lower() for place, q in enumerate(questions)]
    return [example(text, q["gold_ids"], reader) for text, q in zip(texts, questions, strict=True)]


if __name__ == "__main__":
    options = parser(__doc__).parse_args()
    write(fit([examples(options, name) for name in options.sets]))
