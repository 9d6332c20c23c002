"""A stand-in for CuPy that computes with NumPy and refuses what CuPy refuses.

It lets a machine with no GPU run the GPU path. Host and device arrays do not mix, nothing turns
into a host array implicitly, reductions give 0-d arrays, and copies to the host are recorded.
Where the real CuPy is installed (it imports with no GPU), each function, method and argument is
also looked up there as it is used.
"""

import inspect
import operator
from contextlib import nullcontext
from functools import cache
from importlib import import_module
from types import ModuleType, SimpleNamespace

import numpy as np
import scipy.sparse

from tests.support.strict_graphs import Stream, launch, refuse_in_capture

SCIPY_MODULES = ["fft", "linalg", "ndimage", "special", "sparse", "sparse.linalg", "sparse.csgraph"]
MISSING = {"errstate", "vecdot", "geomspace", "block", "insert", "svdvals", "random"}
TAKE_HOST_DATA = {"array", "asarray", "asanyarray"}
TAKE_NO_SEQUENCE = {"where", "sum", "sort", "cumsum", "dot", "unique", "bincount", "take", "diag"}

#: The size of each array copied to the host. Tests clear it and read it.
host_copies = []


def _import_real(name):
    try:
        return import_module(name)
    except ImportError:
        return None


REAL = {name: _import_real(name) for name in ["cupy", *(f"cupyx.scipy.{m}" for m in SCIPY_MODULES)]}


def wrap(value):
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.kind not in "biufc":
            raise ValueError(f"Unsupported dtype {value.dtype}")
        return ndarray(np.asarray(value))
    if scipy.sparse.issparse(value):
        return spmatrix(value)
    if isinstance(value, tuple | list):
        return (list if isinstance(value, list) else tuple)(map(wrap, value))
    return value


def unwrap(value, allow_host=False):
    if isinstance(value, OnDevice):
        return value._value
    if not allow_host and (isinstance(value, np.ndarray) or scipy.sparse.issparse(value)):
        raise TypeError(f"Unsupported type {type(value)}: a host array met a device array")
    if isinstance(value, tuple | list):
        return (list if isinstance(value, list) else tuple)(unwrap(v, allow_host) for v in value)
    if inspect.isfunction(value) or inspect.ismethod(value):
        return lambda *args: unwrap(value(*wrap(args)))
    return value


@cache
def _signature(function):
    try:
        return inspect.signature(function)
    except (TypeError, ValueError):
        return None


def _on_device(function, name, real=None):
    """`function`, taking and returning device arrays, with the arguments that `real` accepts."""

    def call(*args, **kwargs):
        is_ufunc = isinstance(function, np.ufunc)
        if inspect.isfunction(real) and (signature := _signature(real)):
            signature.bind(*args, **kwargs)
        if is_ufunc and "where" in kwargs:
            raise TypeError("CuPy's ufuncs take no `where`")
        sequence_first = args and isinstance(args[0], list | tuple)
        if sequence_first and (is_ufunc or name in TAKE_NO_SEQUENCE):
            raise TypeError(f"cupy.{name} takes arrays, not sequences")
        if name == "packbits" and kwargs.get("axis") is not None:
            raise NotImplementedError("axis option is not supported yet")
        if name == "at" and (args[0].dtype.kind not in "iuf" or args[0].dtype.itemsize < 4):
            raise TypeError("ufunc.at takes only 32- and 64-bit integers and floats")
        if name == "at" and function.__self__ is not np.add and args[0].dtype == np.float64:
            raise TypeError("CuPy's maximum.at and minimum.at round float64 to float32")
        if name == "argsort":
            kwargs["kind"] = "stable"  # As CuPy's always is, so it orders ties unlike NumPy's.
        allow_host = name in TAKE_HOST_DATA
        kwargs = {key: unwrap(value, allow_host) for key, value in kwargs.items()}
        return wrap(launch(name, function, unwrap(args, allow_host), kwargs))

    if isinstance(function, np.ufunc):
        call.at = _on_device(function.at, "at")
        call.reduceat = _on_device(function.reduceat, "reduceat")
        call.outer = _on_device(function.outer, "outer")
    return call


class OnDevice:
    __array_ufunc__ = None
    __hash__ = None

    def __init__(self, value):
        object.__setattr__(self, "_value", value)

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        value = getattr(self._value, name)
        return _on_device(value, name, self._real(name)) if callable(value) else wrap(value)

    def _real(self, name):
        return None

    def __setattr__(self, name, value):
        setattr(self._value, name, unwrap(value))

    def __reduce__(self):
        return type(self), (self._value,)

    def __array__(self, *args, **kwargs):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Use `.get()`.")

    def __getitem__(self, key):
        operands = self._value, unwrap(key, allow_host=True)
        return wrap(launch("getitem", operator.getitem, operands, {}))

    def __setitem__(self, key, value):
        if isinstance(value, list | tuple):
            raise TypeError("A device array cannot be filled from a sequence")
        operands = self._value, unwrap(key, allow_host=True), unwrap(value)
        launch("setitem", operator.setitem, operands, {})

    def _on_host(self):
        refuse_in_capture("host copy")
        return self._value

    def get(self):
        host_copies.append(self._value.size)
        return self._on_host().copy()

    def __repr__(self):
        return f"device({self._value!r})"


class ndarray(OnDevice):
    def _real(self, name):
        if REAL["cupy"]:
            getattr(REAL["cupy"].ndarray, name)

    def __len__(self):
        return len(self._value)

    def __iter__(self):
        return map(wrap, self._value)

    def __bool__(self):
        return bool(self._on_host())

    def __int__(self):
        return int(self._on_host())

    def __float__(self):
        return float(self._on_host())

    def __format__(self, spec):
        return format(self._value, spec)

    def tolist(self):
        return self.get().tolist()


class spmatrix(OnDevice):
    def _real(self, name):
        if sparse := REAL["cupyx.scipy.sparse"]:
            method = getattr(getattr(sparse, f"{self._value.format}_matrix"), name)
            return _without_self(method) if inspect.isfunction(method) else None
        return None


@cache
def _without_self(method):
    def bound(*args, **kwargs): ...

    signature = inspect.signature(method)
    bound.__signature__ = signature.replace(parameters=list(signature.parameters.values())[1:])
    return bound


def _operator(function, reflected=False):
    def method(self, *others):
        if any(isinstance(other, list | tuple) for other in others):
            raise TypeError("Unsupported type: a sequence met a device array")
        operands = unwrap((self, *others))
        operands = operands[::-1] if reflected else operands
        return wrap(launch(function.__name__, function, operands, {}))

    return method


ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul"]
for _name in [*ARITHMETIC, "and", "or", "xor", "lshift", "rshift"]:
    setattr(OnDevice, f"__{_name}__", _operator(getattr(operator, f"__{_name}__")))
    setattr(OnDevice, f"__r{_name}__", _operator(getattr(operator, f"__{_name}__"), reflected=True))
    setattr(OnDevice, f"__i{_name}__", _operator(getattr(operator, f"__i{_name}__")))
for _name in ["lt", "le", "gt", "ge", "eq", "ne", "neg", "abs", "invert"]:
    setattr(OnDevice, f"__{_name}__", _operator(getattr(operator, f"__{_name}__")))


class StrictModule(ModuleType):
    """A NumPy or SciPy module, offering only what its CuPy twin `real` has."""

    def __init__(self, name, host, real):
        super().__init__(name)
        self._host, self._twin = host, real

    def __getattr__(self, name):
        missing = name in MISSING or (self.__name__, name) == ("cupyx.scipy.linalg", "eigh")
        if missing or name.startswith("_"):
            raise AttributeError(f"{self.__name__} has no {name}")
        value = getattr(self._host, name)
        real = getattr(self._twin, name) if self._twin else None
        if isinstance(value, ModuleType):
            value = StrictModule(f"{self.__name__}.{name}", value, real)
        elif callable(value) and not _is_plain_type(value):
            value = _on_device(value, name, real)
        setattr(self, name, value)
        return value


def _is_plain_type(value):
    plain = np.generic | np.dtype | np.finfo | np.iinfo | Exception
    return isinstance(value, type) and issubclass(value, plain)


def _asarray(a, dtype=None, order=None):
    if isinstance(a, ndarray):
        return wrap(launch("asarray", np.asarray, (a._value, dtype, order), {}))
    return wrap(
        launch("host copy", np.array, (unwrap(a, allow_host=True), dtype), {"order": order})
    )


def modules():
    """The entries of ``sys.modules`` that put the stand-in in CuPy's place."""
    cupy = StrictModule("cupy", np, REAL["cupy"])
    cupy.ndarray = ndarray
    cupy.asarray = _asarray
    runtime = SimpleNamespace(
        getDeviceCount=lambda: 1, deviceSynchronize=lambda: None, memGetInfo=lambda: (2**34, 2**34)
    )
    cupy.cuda = SimpleNamespace(
        runtime=runtime,
        Stream=Stream,
        MemoryPool=lambda: SimpleNamespace(malloc=None),
        using_allocator=nullcontext,
    )
    fakes = {"cupy": cupy}
    for name in SCIPY_MODULES:
        twin = f"cupyx.scipy.{name}"
        fakes[twin] = StrictModule(twin, import_module(f"scipy.{name}"), REAL[twin])
    fakes["cupyx.scipy.sparse"].issparse = lambda value: isinstance(value, spmatrix)
    return fakes
