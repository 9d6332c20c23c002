"""Giving every contender the same matrix kernels.

Each library brings an OpenBLAS of its own, which picks its kernels by the processor's model. faiss
brings an old one, which takes a new processor for a very old one and multiplies four times slower.
"""

import os

import numpy  # noqa: F401 (loads its OpenBLAS)
from threadpoolctl import ThreadpoolController


def kernels_in_use() -> list[str]:
    """The kernels, such as "Haswell", that the copies of OpenBLAS in this process have picked."""
    libraries = ThreadpoolController().select(internal_api="openblas").info()
    return sorted({library["architecture"] for library in libraries})


def with_our_kernels() -> dict[str, str]:
    """This process's environment, in which any OpenBLAS would pick the kernels that ours has."""
    kernels = kernels_in_use()
    return {**os.environ, **({"OPENBLAS_CORETYPE": kernels[0]} if kernels else {})}
