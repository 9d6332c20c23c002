"""Adam, the optimiser for noisy gradients."""

from course_lib.core.backend import Array, namespace


class Adam:
    """Each entry moves by its mean gradient over its root-mean-square gradient.

    Parameters
    ----------
    parameters : list of arrays
        `step` changes them in place.
    decays : (float, float)
        How slowly the mean and the mean square forget.
    eps : float
        Keeps the division finite.
    """

    def __init__(
        self, parameters: list[Array], decays: tuple[float, float] = (0.9, 0.999), eps: float = 1e-8
    ) -> None:
        xp = namespace(parameters[0])
        self.parameters, self.decays, self.eps = parameters, decays, eps
        self.means = [xp.zeros_like(p) for p in parameters]
        self.squares = [xp.zeros_like(p) for p in parameters]
        # Both averages start at zero. The same averages of a constant 1 measure that bias.
        self.biases = [xp.zeros((), dtype=parameters[0].dtype) for _ in decays]

    def step(self, gradients: list[Array], learning_rate: float | Array) -> None:
        """Move every parameter against its gradient. All that changes is in arrays."""
        xp, (mean_decay, square_decay) = namespace(self.parameters[0]), self.decays
        for bias, decay in zip(self.biases, self.decays, strict=True):
            bias += (1 - decay) * (1 - bias)
        mean_bias, root_bias = self.biases[0], xp.sqrt(self.biases[1])
        state = zip(self.parameters, gradients, self.means, self.squares, strict=True)
        for parameter, gradient, mean, square in state:
            mean += (1 - mean_decay) * (gradient - mean)
            square += (1 - square_decay) * (gradient * gradient - square)
            spread = xp.sqrt(square) + self.eps * root_bias
            parameter -= (learning_rate * root_bias / mean_bias) * mean / spread
