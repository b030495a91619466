import numpy as np
import polars as pl
import pytest

from graphrag_assets.context.memos import Memos
from graphrag_assets.graph.resolution.candidates import LARGEST_GROUP, candidate_groups
from graphrag_assets.graph.resolution.neighbours import NameVectors, mutual_neighbours
from graphrag_assets.tables import VECTOR


def embedded(points):
    vectors = pl.Series("vector", np.asarray(points, dtype=np.float32)).cast(VECTOR)
    return NameVectors.of(vectors.to_frame().with_columns(name=pl.lit("")))


def groups(keys, points=None):
    names = pl.DataFrame({"key": keys, "name": [key.upper() for key in keys]}).with_row_index("row")
    vectors = embedded(np.eye(len(keys)) if points is None else points)
    return candidate_groups(names, vectors, lambda one, other: True, Memos())


@pytest.mark.parametrize(
    "pair",
    [["tchaikovski", "tchaikovsky"], ["velmont", "velmont rail"], ["velmont harbour trust", "vht"]],
)
def test_spelling_containment_and_initials_each_give_a_candidate(pair):
    assert groups([*pair, "orla mill"]) == [pair]


@pytest.mark.parametrize(
    "pair",
    [
        ["covid", "covid 19"],
        ["gaddafi", "qaddafi"],
        ["busan", "pusan"],
        ["ubi7", "universal base image"],
        ["ubi7", "universal base image 7"],
        ["red hat universal base image 7", "ubi7"],
    ],
)
def test_a_dropped_number_another_transcription_and_a_numbered_acronym_each_give_a_candidate(pair):
    assert groups([*pair, "orla mill"]) == [pair]


def test_a_name_that_comes_with_several_numbers_is_a_candidate_for_none():
    assert groups(["orla", "orla 7", "orla 8"]) == []


def test_close_vectors_give_a_candidate():
    assert groups(["bombay", "mumbai", "oslo"], [[1, 0.1], [1, 0], [0, 1]]) == [["bombay", "mumbai"]]


@pytest.mark.parametrize(
    "pair",
    [["march 2020", "march 2022"], ["henry ii", "henry iii"], ["may 1910", "june 1910"], ["c", "c++"]],
)
def test_different_numbers_are_no_candidates_however_close_their_vectors(pair):
    assert groups(pair, [[1, 0], [1, 0]]) == []


def test_a_chain_of_neighbours_is_not_one_group():
    keys = ["ash", "birch", "cedar", "dogwood", "elm", "fig"]
    angles = np.arange(len(keys)) * 0.5
    found = groups(keys, np.column_stack([np.cos(angles), np.sin(angles)]))
    assert found
    assert all(len(group) <= 3 < LARGEST_GROUP for group in found)


def test_among_many_vectors_nearly_all_close_pairs_are_found_and_the_same_each_time():
    points = np.random.default_rng(0).standard_normal((10_000, 64))
    points[1:1000:2] = points[0:1000:2] + 0.4 * points[1:1000:2]
    found = mutual_neighbours(embedded(points), np.arange(len(points)), 3, 0.8, Memos())
    assert 490 <= len(found) <= 500
    assert all(other == one + 1 < 1000 for one, other, _ in found)
    assert mutual_neighbours(embedded(points), np.arange(len(points)), 3, 0.8, Memos()) == found
