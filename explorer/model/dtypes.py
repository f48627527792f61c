"""The one table of data types and the one of compute types."""

from dataclasses import dataclass

from explorer.model.errors import unknown


@dataclass(frozen=True)
class DType:
    name: str
    size: int  # bytes an element, both parts if complex; rounded up for FP4
    cuda: int  # cudaDataType_t,
    cuda_name: str  # and its name after CUDA_
    precision: int  # significant bits
    out: str  # the default output type
    compute: str  # the default compute type
    ceiling: str  # the arithmetic unit that limits it
    aliases: tuple[str, ...]  # the first is its name in NumPy and PyTorch

    @property
    def is_complex(self) -> bool:
        return self.name.startswith("c")

    @property
    def bits(self) -> int:
        return 4 if self.name == "e2m1" else 8 * self.size

    @property
    def is_fp8(self) -> bool:
        """Whether it is FP8 or narrower still, which are the types that come with scales."""
        return self.name.startswith("e")

    @property
    def is_integer(self) -> bool:
        return self.name.startswith("i")


@dataclass(frozen=True)
class Compute:
    name: str
    cuda: int  # cublasComputeType_t,
    cuda_name: str  # and its name after CUBLAS_COMPUTE_
    scale: str  # the type of alpha and beta for real data
    input_precision: int  # significant bits to which inputs may be rounded
    sum_precision: int  # significant bits of the accumulator
    ceiling: str | None = None  # the unit that 32-bit data moves to

    @property
    def is_pedantic(self) -> bool:
        """Whether it asks for the prescribed arithmetic in every phase, so that only the library may serve it."""
        return self.name.endswith("-pedantic")


DTYPES = {
    dtype.name: dtype
    for dtype in (
        DType("f32", 4, 0, "R_32F", 24, "f32", "f32", "f32", ("float32", "fp32", "float", "single")),
        DType("f64", 8, 1, "R_64F", 53, "f64", "f64", "f64", ("float64", "fp64", "double")),
        DType("f16", 2, 2, "R_16F", 11, "f16", "f32", "f16", ("float16", "fp16", "half")),
        DType("bf16", 2, 14, "R_16BF", 8, "bf16", "f32", "bf16", ("bfloat16",)),
        DType("c64", 8, 4, "C_32F", 24, "c64", "f32", "f32", ("complex64", "cfloat")),
        DType("c128", 16, 5, "C_64F", 53, "c128", "f64", "f64", ("complex128", "cdouble")),
        DType("e4m3", 1, 28, "R_8F_E4M3", 4, "bf16", "f32", "e4m3", ("float8_e4m3fn", "float8_e4m3", "fp8_e4m3")),
        DType("e5m2", 1, 29, "R_8F_E5M2", 3, "bf16", "f32", "e4m3", ("float8_e5m2", "fp8_e5m2")),
        DType(
            "e2m1",
            1,
            33,
            "R_4F_E2M1",
            2,
            "bf16",
            "f32",
            "e4m3",
            ("float4_e2m1fn_x2", "float4_e2m1fn", "fp4", "fp4_e2m1"),
        ),
        DType("i8", 1, 3, "R_8I", 7, "i32", "i32", "i8", ("int8",)),
        DType("i32", 4, 10, "R_32I", 31, "i32", "i32", "i8", ("int32",)),
    )
}

COMPUTES = {
    compute.name: compute
    for compute in (
        Compute("f32", 68, "32F", "f32", 24, 24),
        Compute("tf32", 77, "32F_FAST_TF32", "f32", 10, 24, "tf32"),  # the tensor cores may truncate rather than round
        Compute("fast-f16", 74, "32F_FAST_16F", "f32", 10, 24, "f16"),
        Compute("fast-bf16", 75, "32F_FAST_16BF", "f32", 8, 24, "bf16"),
        Compute("f16", 64, "16F", "f16", 11, 11),
        Compute("f64", 70, "64F", "f64", 53, 53),
        Compute("i32", 72, "32I", "i32", 31, 31),
        Compute("f16-pedantic", 65, "16F_PEDANTIC", "f16", 11, 11),
        Compute("f32-pedantic", 69, "32F_PEDANTIC", "f32", 24, 24),
        Compute("f64-pedantic", 71, "64F_PEDANTIC", "f64", 53, 53),
        Compute("i32-pedantic", 73, "32I_PEDANTIC", "i32", 31, 31),
    )
}

_SPELLINGS = {spelling: dtype.name for dtype in DTYPES.values() for spelling in (dtype.name, *dtype.aliases)}


def dtype_name(text: str) -> str:
    """Return the table's name for a type as people write it: `bf16`, `BFloat16`, `torch.bfloat16`."""
    try:
        return _SPELLINGS[str(text).strip().lower().rpartition(".")[2]]
    except KeyError:
        raise unknown("data type", text, DTYPES) from None
