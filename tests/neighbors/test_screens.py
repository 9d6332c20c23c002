import numpy as np
from scipy.spatial.distance import cdist

from course_lib.neighbors.estimates import FLOAT32
from course_lib.neighbors.screens import Screen


def test_short_sketches_of_long_points_allow_for_the_rounding_of_the_whole_point():
    rng = np.random.default_rng(0)
    frame = np.linalg.qr(rng.standard_normal((20, 3)))[0]
    # The sketches keep every distance, and hide the long step that all the points share.
    X = rng.standard_normal((50, 2)) @ frame[:, :2].T + 1e4 * frame[:, 2]
    screen = Screen(X, None, FLOAT32, frame[:, :2].astype(FLOAT32))
    queries = screen.queries(X)
    limits = queries.highest_scores(cdist(X, X, "sqeuclidean"))
    assert (queries.scores(screen.points) <= limits).all()
