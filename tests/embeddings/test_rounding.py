"""Vectors are rounded alike, whether they are fresh, cached, or cached by an earlier release."""

import numpy as np
import pytest

from graphrag_assets.embeddings.quantisation import from_codes, narrowed, pack, to_codes, unpack
from graphrag_assets.llm.embedder import unit_rows


def random_vectors(width):
    return unit_rows(np.random.default_rng(0).standard_normal((50, width), dtype=np.float32))


@pytest.mark.parametrize("width", [1, 3, 384, 1533])
def test_every_way_to_a_vector_gives_the_same_codes(width):
    for vector in (*random_vectors(width), *-np.eye(1, width, dtype=np.float32)):
        codes = to_codes(vector)
        for other in (unpack(pack(codes)), unpack(vector.tobytes()), to_codes(from_codes(codes))):
            np.testing.assert_array_equal(other, codes)


def test_a_vector_keeps_its_cosines_in_under_a_third_of_the_bytes():
    vectors = random_vectors(1536)
    codes = to_codes(vectors)
    assert np.abs(from_codes(codes) @ vectors.T - vectors @ vectors.T).max() < 0.001
    assert all(len(pack(row)) < vectors[0].nbytes / 3 for row in codes)


def test_a_name_is_narrowed_alike_in_any_company_and_stays_near_its_neighbour():
    vectors = random_vectors(1536)
    near = unit_rows(vectors + 0.5 * vectors[::-1])
    ones, others = narrowed(to_codes(vectors)), narrowed(to_codes(near))
    np.testing.assert_array_equal(narrowed(to_codes(vectors[7:8])), ones[7:8])
    cosines = np.vecdot(from_codes(ones), from_codes(others))
    assert ones.shape == (50, 256) and cosines == pytest.approx(np.vecdot(vectors, near), abs=0.05)
