"""The benchmark does not flatter us."""

import pytest

from benchmarks.library import kernels, publish
from benchmarks.library.verdict import judge


def run(who, seconds, score=100.0, kernels="Haswell"):
    return {"who": who, "seconds": seconds, "score": score, "kernels": kernels}


def test_the_peer_is_the_fastest_that_is_as_good_even_if_it_was_hurried():
    peers = [run("faiss", 6), run("faiss 50 steps", 3, 100.05), run("faiss 25 steps", 1, 101)]
    verdict = judge({"job": "kmeans", "runs": [run("course_lib", 2), *peers]})
    assert (verdict.peer["who"], verdict.speed_up) == ("faiss 50 steps", 1.5)


@pytest.mark.parametrize("theirs", ["Barcelona", "Barcelona and Haswell"])
def test_a_peer_that_ran_other_kernels_is_not_published(theirs):
    assert "Haswell" in publish.kernels([{"runs": [run("course_lib", 1), run("faiss", 2)]}])
    with pytest.raises(ValueError, match=r"different OpenBLAS kernels.*Barcelona"):
        publish.kernels([{"runs": [run("course_lib", 1), run("faiss", 8, kernels=theirs)]}])


def test_the_peers_are_told_which_kernels_we_run(monkeypatch):
    monkeypatch.setattr(kernels, "kernels_in_use", lambda: ["Sandybridge"])
    assert kernels.with_our_kernels()["OPENBLAS_CORETYPE"] == "Sandybridge"
