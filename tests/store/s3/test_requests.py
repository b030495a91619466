"""Reads that take many requests."""

import itertools

import pytest

from graphrag_assets.store.location import bucket_of
from graphrag_assets.store.s3.bucket import Bucket


@pytest.fixture
def bucket(remote):
    return Bucket(*bucket_of(remote.url))


def test_scattered_ranges_are_read_though_a_third_of_the_requests_fail(bucket, proxy):
    data = b"".join(bytes([n]) * 20_000 for n in range(30))
    bucket.put("segment", data)
    proxy.failing_share = 1 / 3
    assert bucket.ranges("segment", [(n * 20_000, 2) for n in range(30)]) == [
        bytes([n, n]) for n in range(30)
    ]


def test_the_ranges_that_are_left_of_an_object_that_was_cut_short_are_read(bucket):
    bucket.put("segment", b"abcd")
    assert bucket.ranges("segment", [(0, 3), (3, 3), (6, 3), (100_000, 3)]) == [b"abc", b"d", b"", b""]


def test_a_listing_carries_on_from_the_page_that_failed(bucket, proxy, monkeypatch):
    monkeypatch.setattr("graphrag_assets.store.s3.bucket._PAGE", 2)
    keys = [f"parts/{folder}/{n}" for folder in ("a", "a_b") for n in range(3)]
    for key in keys:
        bucket.put(key, b"x")
    fails = itertools.cycle([True, False])
    proxy.before = lambda request: (503, b"") if next(fails) else None
    assert list(bucket.listing("parts")) == keys
