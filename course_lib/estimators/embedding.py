"""t-SNE as a scikit-learn-style estimator."""

from collections.abc import Sequence
from typing import Any, Self

from course_lib.core.backend import Array, to_backend
from course_lib.core.validation import Seed, as_points, check_choice, check_count
from course_lib.embedding import embed, initial_map, joint_affinities
from course_lib.embedding.descent import EXAGGERATION, check_schedule
from course_lib.embedding.forces import require_drawable
from course_lib.estimators.base import Transformer


class TSNE(Transformer):
    """A map that keeps each point's neighbours near it, by t-SNE.

    t-SNE moves the given points and learns no function, so there is no ``transform``.

    Parameters
    ----------
    n_components : int
        The map's dimension. Above 2 every step visits all pairs, so n is limited to 30,000.
    perplexity : float
        About how many neighbours each point has: from 1 to n - 1.
    early_exaggeration : float
        Multiplies the attraction for 60 steps, and then fades to 1 over 60 more.
    max_iter : int, optional
        The number of steps: by default 250, rising to 500 for small maps, where they are cheap.
        Their size adapts, so there is no learning rate to choose.
    init : {"pca", "random"} or array of shape (n, n_components)
    method : {"auto", "exact"}
        ``"auto"`` takes affinities from the ``3 * perplexity`` nearest neighbours, and the
        repulsion from all pairs or from a grid, whichever is less work. ``"exact"`` uses all pairs
        for both, in O(n^2) memory.
    snapshot_steps : sequence of int
        The steps after which to keep the map, for an animation. Step 0 is the start.
    random_state : int, optional

    Attributes
    ----------
    embedding_ : array of shape (n, n_components)
    kl_divergence_ : float
    snapshots_ : array of shape (len(snapshot_steps), n, n_components)
    n_iter_ : int
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        perplexity: float = 30.0,
        early_exaggeration: float = EXAGGERATION,
        max_iter: int | None = None,
        init: Any = "pca",
        method: str = "auto",
        snapshot_steps: Sequence[int] = (),
        random_state: Seed = None,
    ) -> None:
        self.n_components = n_components
        self.perplexity = perplexity
        self.early_exaggeration = early_exaggeration
        self.max_iter = max_iter
        self.init = init
        self.method = method
        self.snapshot_steps = snapshot_steps
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Draw the map of `X`, of shape (n, d). `y` is ignored."""
        X = self._training_points(X, min_rows=2)
        # The neighbour search can be long, so every other argument is checked before it.
        sparse = check_choice(self.method, "method", ("auto", "exact")) == "auto"
        max_iter, exaggeration, steps = check_schedule(
            len(X), self.max_iter, self.early_exaggeration, self.snapshot_steps
        )
        require_drawable(len(X), check_count(self.n_components, "n_components"))
        start = self._start(X)
        P = joint_affinities(X, self.perplexity, sparse=sparse)
        self.embedding_, self.kl_divergence_, self.snapshots_ = embed(
            P, start, max_iter=max_iter, early_exaggeration=exaggeration, snapshot_steps=steps
        )
        self.n_iter_ = max_iter
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """Draw the map of `X`, and return it."""
        return self.fit(X).embedding_

    def _start(self, X: Array) -> Array:
        if isinstance(self.init, str):
            return initial_map(X, self.n_components, self.init, self.random_state)
        start, shape = as_points(self.init, "init"), (len(X), self.n_components)
        if start.shape != shape:
            raise ValueError(f"init must have shape {shape}, but has shape {start.shape}.")
        return to_backend(start, X, X.dtype)

    @property
    def _n_features_out(self) -> int:
        return self.embedding_.shape[1]
