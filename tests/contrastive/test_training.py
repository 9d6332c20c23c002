import numpy as np
import pytest

from course_lib.contrastive import conv_encoder, projection_head, train_simclr, training
from course_lib.contrastive.layers import Pass
from course_lib.contrastive.networks import mlp_encoder
from course_lib.core.replay import Recording


def test_each_pass_pairs_every_row_with_itself_once():
    seen = []

    def record(rows, rng):
        seen.extend(rows[:, 0])
        return rows

    X = np.arange(12.0)[:, None]
    train_simclr(mlp_encoder(1, 0), projection_head(256, 0), X, record, 6, batch_size=4)
    first, second = np.reshape(seen, (6, 2, 4)).transpose(1, 0, 2)
    assert (first == second).all()
    assert (np.sort(first.reshape(2, 12)) == np.arange(12)).all()


def train(backend, make_encoder):
    X = backend.array(np.random.default_rng(0).random((40, 36)), np.float32)
    encoder = make_encoder(X)
    head = projection_head(encoder.n_outputs, 0, like=X)

    def make_views(rows, rng):
        return rows * backend.array(rng.random(rows.shape))

    losses = train_simclr(encoder, head, X, make_views, 5, batch_size=8, random_state=0)
    return [losses, *map(backend.host, encoder.parameters + head.parameters)]


@pytest.mark.device_only
@pytest.mark.parametrize(
    "make_encoder",
    [lambda X: conv_encoder((6, 3, 2), 0, like=X), lambda X: mlp_encoder(36, 0, like=X)],
    ids=["conv", "mlp"],
)
def test_replaying_the_steps_changes_no_bit(backend, monkeypatch, make_encoder):
    # Each step makes its own views, so other arrays come and go between the replays.
    monkeypatch.setattr(training, "row_blocks", lambda n, *_: [slice(s, s + 1) for s in range(n)])
    recordings = []

    def record(*arguments):
        recordings.append(Recording(*arguments))
        return recordings[-1]

    monkeypatch.setattr(training, "Recording", record)
    replayed = train(backend, make_encoder)
    monkeypatch.setattr(training, "REPLAY_BELOW", 0)
    for found, expected in zip(replayed, train(backend, make_encoder), strict=True):
        assert (found == expected).all()
    assert len(recordings) == 1


def test_a_layer_of_ones_own_is_called_at_every_step(backend):
    calls = []

    def counting_layer(x):
        calls.append(len(x))
        return Pass(x, lambda d_y: d_y)

    def make_encoder(X):
        encoder = mlp_encoder(36, 0, like=X)
        encoder.layers.append(counting_layer)
        return encoder

    train(backend, make_encoder)
    assert calls == [16] * 5
