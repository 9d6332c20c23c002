"""Multiplying a whole stack of small matrices by one matrix."""

from course_lib.core.backend import Array, namespace, on_gpu


def times_each(A: Array, stack: Array) -> Array:
    """``A @ stack``, for `A` of shape (m, k) and `stack` of shape (..., k, n).

    NumPy multiplies each matrix where it lies. CuPy would first make several calls to list their
    addresses, so there we lay the matrices side by side and make one wide product.
    """
    if not on_gpu(stack):
        return A @ stack
    xp = namespace(stack)
    return xp.moveaxis(xp.tensordot(A, stack, (1, stack.ndim - 2)), 0, -2)
