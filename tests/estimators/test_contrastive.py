import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import RidgeClassifierCV
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_limits

from course_lib import SimCLR
from course_lib.datasets import load_digits, load_fashion_mnist, load_wine

DIGITS = load_digits().data[:64]
WINE = load_wine()


def quick(n_steps=3, **settings):
    return SimCLR(n_steps, **{"batch_size": 8, "random_state": 0} | settings)


def assert_same_training(model, X, reference, reference_X, host=np.asarray):
    """Adam magnifies rounding in gradients near zero, so features agree only on the whole."""
    features, expected = host(model.fit_transform(X)), reference.fit_transform(reference_X)
    assert_allclose(model.loss_curve_, reference.loss_curve_, rtol=1e-2)
    assert np.linalg.norm(features - expected) < 1e-2 * np.linalg.norm(expected)


@parametrize_with_checks([SimCLR(n_steps=2)])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_pipeline_and_grid_search():
    pipeline = make_pipeline(quick(), KNeighborsClassifier())
    search = GridSearchCV(pipeline, {"simclr__tau": [0.2, 0.5]}, cv=2, error_score="raise")
    # On the raw columns, whose units differ, five neighbours score about 0.7.
    assert search.fit(WINE.data, WINE.target).best_score_ > 0.85


@pytest.mark.parametrize(("X", "encoder"), [(DIGITS, "conv"), (DIGITS, "mlp"), (WINE.data, "mlp")])
def test_training_lowers_the_loss(backend, X, encoder):
    X = backend.array(X, np.float32)
    model = quick(30, batch_size=16, encoder=encoder).fit(X)
    assert model.loss_curve_[-5:].mean() < model.loss_curve_[:5].mean() - 0.3
    assert backend.host(model.transform(X)).dtype == np.float32
    assert_allclose(np.linalg.norm(backend.host(model.project(X)), axis=1), 1, rtol=1e-5)


@pytest.mark.slow
def test_a_short_run_beats_pixels_and_the_untrained_encoder():
    fashion = load_fashion_mnist()
    X, y = fashion.data, fashion.target

    def accuracy(H):
        H = H / H.std(dtype=float)
        probe = RidgeClassifierCV(np.logspace(1, 4, 4)).fit(H[:1500], y[:1500])
        return probe.score(H[1500:], y[1500:])

    untrained, trained = (quick(n, batch_size=128).fit_transform(X) for n in (0, 200))
    assert accuracy(trained) > max(accuracy(X), accuracy(untrained))


@pytest.mark.parametrize("X", [DIGITS, WINE.data])
def test_a_seed_means_the_same_on_any_backend_in_any_blocks(backend, X, monkeypatch):
    monkeypatch.setattr("course_lib.core.blocks.CPU_BLOCK_ENTRIES", 2**13)
    assert_same_training(quick(), backend.array(X), quick(), X, backend.host)


@pytest.mark.slow
def test_a_seed_fixes_the_result_exactly_on_any_number_of_threads(small_blocks):
    with threadpool_limits(2):
        first, again, other = (quick(random_state=s).fit_transform(DIGITS) for s in (0, 0, 1))
    with threadpool_limits(1):
        alone = quick().fit_transform(DIGITS)
    assert_array_equal(first, again)
    assert_array_equal(first, alone)
    assert np.linalg.norm(first - other) > 0.1 * np.linalg.norm(first)


def test_zero_steps_give_the_weights_that_training_starts_from():
    untrained = quick(0).fit(DIGITS)
    barely_trained = quick(1, learning_rate=1e-9).fit_transform(DIGITS)
    assert untrained.loss_curve_.shape == (0,)
    assert_allclose(untrained.transform(DIGITS), barely_trained, atol=1e-5)


def test_only_the_losses_go_to_the_host(strict_backend):
    X = strict_backend.array(DIGITS)
    quick(5).fit(X).project(X)
    assert strict_backend.host_copies == [5]


@pytest.mark.parametrize(
    ("width", "image_shape", "expected"),
    [
        (64, "auto", (8, 8, 1)),
        (49, "auto", None),
        (65, "auto", None),
        (64, None, None),
        (60, (4, 5, 3), (4, 5, 3)),
    ],
)
def test_what_counts_as_an_image(width, image_shape, expected):
    model = quick(1, image_shape=image_shape).fit(np.random.default_rng(0).random((9, width)))
    assert model.image_shape_ == expected
    assert model.augmentations_ == (("crop", "flip", "jitter") if expected else ("mask", "noise"))


def test_without_augmentations_the_task_is_easier():
    easy, hard = (quick(augmentations=names).fit(DIGITS) for names in ((), None))
    assert easy.loss_curve_.mean() < hard.loss_curve_.mean() - 0.5


def test_the_default_length_is_thirty_passes():
    assert len(quick(None).fit(WINE.data[:17]).loss_curve_) == 60


@pytest.mark.parametrize(
    ("same", "X"),
    [
        (DIGITS * 1e-6, DIGITS),
        (DIGITS * 1e6, DIGITS),
        (np.float32(DIGITS + 1e6), DIGITS),
        (np.uint8(DIGITS), DIGITS),
        (np.asfortranarray(DIGITS), DIGITS),
        (pd.DataFrame(DIGITS), DIGITS),
        (WINE.data * np.logspace(-6, 6, 13), WINE.data),
    ],
)
def test_units_offsets_and_layout_do_not_matter(same, X):
    assert_same_training(quick(), same, quick(), X)


@pytest.mark.parametrize("width", [3, 64])
def test_constant_data_stays_finite(backend, width):
    X = backend.array(np.full((7, width), 0.1))
    model = quick(tau=0.01).fit(X)
    assert np.isfinite(model.loss_curve_).all()
    assert float(model.scale_.min()) == 1
    assert np.isfinite(backend.host(model.project(X))).all()


def test_a_pickled_model_gives_the_same_projections():
    model = quick().fit(DIGITS)
    assert_array_equal(pickle.loads(pickle.dumps(model)).project(DIGITS), model.project(DIGITS))


def test_fitting_images_makes_no_copy_of_them():
    X = np.random.default_rng(0).random((20_000, 784), dtype=np.float32)
    tracemalloc.start()
    with threadpool_limits(1):
        quick().fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_steps": -1}, "n_steps"),
        ({"batch_size": 1}, "batch_size"),
        ({"tau": 0}, "tau"),
        ({"learning_rate": 0}, "learning_rate"),
        ({"encoder": "resnet"}, "encoder"),
        ({"encoder": "conv", "image_shape": None}, "needs images"),
        ({"image_shape": (7, 7)}, "49 values"),
        ({"image_shape": 8}, "image_shape"),
        ({"augmentations": ["mask"]}, "'crop', 'flip', 'jitter'"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(ValueError, match=message):
        quick(**settings).fit(DIGITS)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_divergence_is_an_error():
    with pytest.raises(FloatingPointError, match="diverged"):
        quick(tau=1e-40).fit(DIGITS)
