"""Recording a step's GPU calls once, and replaying them without Python.

Python takes about 15 µs to make a call, and on small arrays a GPU finishes it in 2. A recording
(a CUDA graph) launches a hundred such calls for the price of one. CuPy cannot record a matrix
product, so a step is recorded in stretches, and `matmul` makes each product between two of them.
"""

from collections.abc import Callable
from contextvars import ContextVar
from functools import partial

import numpy as np

from course_lib.core.backend import Array, namespace

_recording: ContextVar["Recording | None"] = ContextVar("recording", default=None)


def matmul(A: Array, B: Array) -> Array:
    """``A @ B`` for two matrices, in a step that may be recorded."""
    recording = _recording.get()
    return recording.add_product(A, B) if recording else A @ B


class Recording:
    """The GPU calls that `step` makes on arrays shaped like `inputs`. Recording runs none of them.

    A replay repeats those calls on the same memory, and nothing else. So `step` must keep all
    that changes in arrays, which it updates in place, and must not copy to or from the host. Run
    it once beforehand, so that its kernels are compiled.
    """

    def __init__(self, step: Callable[..., Array], *inputs: Array) -> None:
        cuda = namespace(inputs[0]).cuda
        # A replay knows only addresses. Keeping the step keeps the arrays that it uses there.
        self._step, self._inputs = step, [array.copy() for array in inputs]
        self._actions: list[Callable[[], object]] = []
        # The step's temporary arrays get memory that nothing else can be given while we live.
        self._memory, self._stream = cuda.MemoryPool(), cuda.Stream(non_blocking=True)
        with self._stream, cuda.using_allocator(self._memory.malloc):
            self._stream.begin_capture()
            token = _recording.set(self)
            try:
                self._output = step(*self._inputs)
            finally:
                _recording.reset(token)
                self._end_stretch()

    def __call__(self, *inputs: Array) -> Array:
        """``step(*inputs)``. The next call overwrites the result."""
        for recorded, array in zip(self._inputs, inputs, strict=True):
            recorded[...] = array
        for action in self._actions:
            action()
        return self._output

    def add_product(self, A: Array, B: Array) -> Array:
        """The array that will hold ``A @ B`` at this point of each replay."""
        product = namespace(A).empty((len(A), B.shape[1]), np.result_type(A.dtype, B.dtype))
        self._end_stretch()
        self._actions.append(partial(A.dot, B, product))
        self._stream.begin_capture()
        return product

    def _end_stretch(self) -> None:
        self._actions.append(self._stream.end_capture().launch)
