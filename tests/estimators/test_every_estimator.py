"""What a user may expect of all the estimators alike."""

import signal
import sys

import numpy as np
import pandas as pd
import pytest
import tqdm
from numpy.testing import assert_array_equal
from sklearn.base import clone

import course_lib as cl
from course_lib.datasets import load_digits

DIGITS = load_digits()
X, y = DIGITS.data[:600].astype(np.float32), DIGITS.target[:600]


def neighbors(model, X):
    return model.kneighbors()[0]


def transformed(model, X):
    return model.transform(X)


CASES = {
    "projection": (cl.GaussianRandomProjection(8, random_state=0), transformed),
    "pca": (cl.PCA(8), transformed),
    "exact": (cl.NearestNeighbors(), neighbors),
    "classifier": (
        cl.KNeighborsClassifier(weights="distance"),
        lambda m, X: m.predict_proba(X + 1),
    ),
    "lsh": (cl.LSHIndex(random_state=0), neighbors),
    "nca": (cl.NCA(8, max_iter=3), transformed),
    "lmnn": (cl.LMNN(8, max_iter=3), transformed),
    "kmeans": (cl.KMeans(5, n_init=2, random_state=0), transformed),
    "spectral": (cl.SpectralClustering(5, n_init=2, random_state=0), lambda m, X: m.labels_),
    "simclr": (cl.SimCLR(3, batch_size=32, random_state=0), transformed),
    "tsne": (cl.TSNE(perplexity=5, max_iter=20, random_state=0), lambda m, X: m.embedding_),
}


def result(name, X):
    estimator, read = CASES[name]
    return read(clone(estimator).fit(X, y), X)


@pytest.mark.parametrize("name", CASES)
def test_a_seed_fixes_every_bit_and_float32_stays(backend, name):
    first, again = (backend.host(result(name, backend.array(X))) for _ in range(2))
    assert_array_equal(first, again)
    assert first.dtype == np.float32 or name == "spectral"


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_every_layout_gives_the_plain_result_and_is_not_written_to(name):
    read_only = X.copy()
    read_only.flags.writeable = False
    plain = result(name, read_only)
    for layout in [np.asfortranarray(X), np.repeat(X, 2, axis=1)[:, ::2], pd.DataFrame(X)]:
        assert_array_equal(result(name, layout), plain)


@pytest.mark.parametrize("name", [name for name in CASES if name not in ("projection", "pca")])
def test_long_work_shows_a_bar_and_stops_at_ctrl_c(monkeypatch, small_blocks, name):
    def bar_with_an_impatient_user(steps, **options):
        for step in steps:
            signal.raise_signal(signal.SIGINT)
            yield step

    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr(tqdm, "tqdm", bar_with_an_impatient_user)
    # A run in the background inherits a SIGINT that is ignored.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            result(name, X)
    finally:
        signal.signal(signal.SIGINT, previous)


@pytest.mark.parametrize("name", CASES)
def test_a_failed_refit_leaves_the_fitted_model_as_it_was(name):
    estimator, read = CASES[name]
    model = clone(estimator).fit(X[:100], y[:100])
    before = read(model, X[:100])
    settings = model.get_params()
    count = min({"n_components", "n_neighbors", "n_clusters", "n_steps"} & set(settings))
    with pytest.raises(ValueError, match=count):
        model.set_params(**{count: -1}).fit(X[:100, :49], y[:100])
    model.set_params(**settings)
    assert model.n_features_in_ == 64
    assert_array_equal(read(model, X[:100]), before)
