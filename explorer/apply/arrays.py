"""The little that a plan needs to know of CuPy's and PyTorch's arrays. Neither is imported until one is met."""

import sys
from typing import Any, NamedTuple, Protocol

from explorer.apply.views import View
from explorer.model.dtypes import DTYPES
from explorer.model.errors import InputError
from explorer.native.calls import Trait

_NAMES = {alias: dtype.name for dtype in DTYPES.values() for alias in dtype.aliases}


class Precision(NamedTuple):
    """What the framework's own settings ask of a GEMM."""

    compute: str = ""  # empty for the type's own
    forbidden: Trait = Trait.NONE


USUAL, TF32 = Precision(), Precision("tf32")


class Framework(Protocol):
    def key(self, array: Any) -> tuple[Any, ...]:
        """Return a key that is equal for arrays which differ only in their data. Every call asks, so it is quick."""

    def view(self, array: Any) -> View: ...

    def pointer(self, array: Any) -> int: ...

    def device(self, *arrays: Any) -> int | None:
        """Return the current GPU if all arguments are plain arrays on it, or else None."""

    def stream(self, device: int) -> int: ...

    def precision(self, a: Any, b: Any) -> Precision: ...

    def count(self, like: Any, length: int) -> Any:
        """Return 0, 1, 2 and so on as 64-bit integers, on the array's GPU."""

    def empty(self, like: Any, shape: tuple[int, ...]) -> Any: ...

    def matmul(self, a: Any, b: Any, out: Any) -> Any: ...


_CUPY_COMPUTES = {2: Precision("f32-pedantic"), 7: TF32}


class CuPy:
    def __init__(self) -> None:
        self._cupy = sys.modules["cupy"]

    def key(self, array: Any) -> tuple[Any, ...]:
        return array.shape, array.strides, array.dtype

    def view(self, array: Any) -> View:
        whole = all(stride % array.itemsize == 0 for stride in array.strides)
        strides = tuple(stride // array.itemsize for stride in array.strides)
        return View(array.shape, strides, _NAMES.get(array.dtype.name, "") if whole else "")

    def pointer(self, array: Any) -> int:
        return int(array.data.ptr)

    def device(self, *arrays: Any) -> int | None:
        current: int = self._cupy.cuda.runtime.getDevice()
        return current if all(type(x) is self._cupy.ndarray and x.data.device_id == current for x in arrays) else None

    def stream(self, device: int) -> int:
        return int(self._cupy.cuda.get_current_stream(device).ptr)

    def precision(self, a: Any, b: Any) -> Precision:
        """Follow CUPY_TF32, which CuPy applies only to GEMMs without a batch."""
        if a.dtype.char not in "fF" or a.ndim > 2 or b.ndim > 2:
            return USUAL
        return _CUPY_COMPUTES.get(self._cupy._core.get_compute_type(a.dtype), USUAL)

    def count(self, like: Any, length: int) -> Any:
        return self._cupy.arange(length, dtype="int64")

    def empty(self, like: Any, shape: tuple[int, ...]) -> Any:
        return self._cupy.empty(shape, like.dtype)

    def matmul(self, a: Any, b: Any, out: Any) -> Any:
        return self._cupy.matmul(a, b, out=out)


class Torch:
    def __init__(self) -> None:
        self._torch = sys.modules["torch"]
        self._settings = self._torch.backends.cuda.matmul
        self._halves = {self._torch.float16: "fp16", self._torch.bfloat16: "bf16"}
        self._plain = (self._torch.Tensor, self._torch.nn.Parameter)

    def key(self, array: Any) -> tuple[Any, ...]:
        return array.shape, array.stride(), array.dtype, array.is_conj()

    def view(self, array: Any) -> View:
        dtype = _NAMES.get(str(array.dtype).removeprefix("torch."), "")
        return View(tuple(array.shape), array.stride(), dtype, array.is_conj())

    def pointer(self, array: Any) -> int:
        return int(array.data_ptr())

    def device(self, *arrays: Any) -> int | None:
        device: int = arrays[0].get_device()
        for x in arrays:
            if type(x) not in self._plain or not x.is_cuda or x.get_device() != device:
                return None
            if x.layout is not self._torch.strided or x.is_nested or x.is_neg():
                return None
        return device if device == self._torch._C._cuda_getDevice() else None

    def stream(self, device: int) -> int:
        # As Triton does: torch.cuda.current_stream takes as long as the launch.
        return int(self._torch._C._cuda_getCurrentRawStream(device))

    def precision(self, a: Any, b: Any) -> Precision:
        settings = self._settings
        if half := self._halves.get(a.dtype):
            switch = f"allow_{half}_reduced_precision_reduction"
            forbidden = Trait.NONE
            if not getattr(settings, switch):  # only then can splits be switched off too
                may_split = getattr(settings, f"{switch}_split_k", True)
                forbidden = Trait.ROUNDS_PARTIAL_SUMS | (Trait.NONE if may_split else Trait.SPLITS_K)
            in_f16 = half == "fp16" and getattr(settings, "allow_fp16_accumulation", False)
            return Precision("f16" if in_f16 else "", forbidden)
        if a.dtype not in (self._torch.float32, self._torch.complex64):
            return USUAL
        # Since 2.9, reading the old switch raises if the new one was set.
        tf32 = settings.fp32_precision == "tf32" if hasattr(settings, "fp32_precision") else settings.allow_tf32
        return TF32 if tf32 else USUAL

    def count(self, like: Any, length: int) -> Any:
        return self._torch.arange(length, dtype=self._torch.int64, device=like.device)

    def empty(self, like: Any, shape: tuple[int, ...]) -> Any:
        return like.new_empty(shape)

    def matmul(self, a: Any, b: Any, out: Any) -> Any:
        return self._torch.matmul(a, b, out=out)


_FRAMEWORKS: dict[type, Framework] = {}


def framework_of(array: Any) -> Framework:
    if type(array) not in _FRAMEWORKS:
        packages = {kind.__module__.partition(".")[0] for kind in type(array).__mro__}
        if not packages & {"cupy", "torch"}:
            raise InputError(f"a plan multiplies CuPy arrays or PyTorch tensors, not {type(array).__name__}")
        _FRAMEWORKS[type(array)] = Torch() if "torch" in packages else CuPy()
    return _FRAMEWORKS[type(array)]
