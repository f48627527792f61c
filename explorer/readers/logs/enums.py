"""The names that the logs print, as explorer's names and cuBLASLt's numbers. The base install has no bindings."""

from collections.abc import Mapping

from explorer.model.algo import Algo
from explorer.model.dtypes import COMPUTES, DTYPES
from explorer.model.errors import InputError

_TYPES = {logged: name for name, dtype in DTYPES.items() for logged in (dtype.cuda_name, str(dtype.cuda))}
_COMPUTES = {compute.cuda_name: name for name, compute in COMPUTES.items()}


def _numbered(*names: str) -> dict[str, int]:
    """Number names in their order. A dash stands for a number that is not in use."""
    return {name: number for number, name in enumerate(" ".join(names).split()) if name != "-"}


def _tiles() -> dict[str, int]:
    """Number cublasLtMatmulTile_t: the early tiles, then two grids up to an area, less the tiles it already has."""
    early = (
        "UNDEFINED 8x8 8x16 16x8 8x32 16x16 32x8 8x64 16x32 32x16 64x8 32x32 32x64 64x32 32x128 64x64 128x32 64x128 "
        "128x64 64x256 128x128 256x64 64x512 128x256 256x128 512x64 64x96 96x64 96x128 128x160 160x128 192x128 128x192 "
        "128x96 32x256 256x32"
    )
    late = "256x512 256x1024 512x512 512x1024 4x1 8x1 16x1 24x1 32x1 40x1 48x1 64x1 128x1 192x1 256x1"
    fine, coarse = range(8, 769, 8), range(64, 769, 64)
    first = [f"{m}x{n}" for m in fine for n in coarse if m * n <= 49_152]
    second = [f"{m}x{n}" for m in coarse for n in fine if m * n <= 65_536]
    return _numbered(*dict.fromkeys([*early.split(), *first, *second, *late.split()]))


TILES = _tiles()
STAGES = _numbered(
    "UNDEFINED",
    *(f"{size}x{count}" for size in (16, 32, 64, 128) for count in range(1, 7)),
    "32x10 8x4 16x10 8x5 16x80 64x80 8x3 8xAUTO 16xAUTO 32xAUTO 64xAUTO 128xAUTO 256xAUTO 768xAUTO",
)
_CLUSTERS = (
    "1x1 2x1 4x1 1x2 2x2 4x2 1x4 2x4 4x4 8x1 1x8 8x2 2x8 16x1 1x16 3x1 5x1 6x1 7x1 9x1 10x1 11x1 12x1 13x1 14x1 15x1 "
    "3x2 5x2 6x2 7x2 1x3 2x3 3x3 4x3 5x3 3x4 1x5 2x5 3x5 1x6 2x6 1x7 2x7 1x9 1x10 1x11 1x12 1x13 1x14 1x15"
)
CLUSTERS = _numbered("AUTO -", *(f"{shape}x1" for shape in _CLUSTERS.split()))
INNER_SHAPES = _numbered("UNDEFINED MMA884 MMA1684 MMA1688 MMA16816")
REDUCTIONS = _numbered("NONE INPLACE COMPUTE_TYPE - OUTPUT_TYPE")

_ALGO_FIELDS: dict[str, tuple[str, str, Mapping[str, int]]] = {
    "algoId": ("id", "", {}),
    "tile": ("tile", "MATMUL_TILE_", TILES),
    "numSplitsK": ("splitk", "", {}),
    "reductionScheme": ("reduction", "REDUCTION_SCHEME_", REDUCTIONS),
    "ctaSwizzling": ("swizzle", "", {}),
    "customOption": ("custom", "", {}),
    "stages": ("stages", "MATMUL_STAGES_", STAGES),
    "innerShape": ("inner", "MATMUL_INNER_SHAPE_", INNER_SHAPES),
    "clusterShape": ("cluster", "CLUSTER_SHAPE_", CLUSTERS),
    "schedulingMode": ("scheduling", "", {}),
}


def dtype(text: str) -> str:
    """Read a data type from `R_16BF`, `CUDA_R_16BF(14)` or `14`."""
    name = text.partition("(")[0].removeprefix("CUDA_")
    if name not in _TYPES:
        raise InputError(f"explorer has no data type {name}")
    return _TYPES[name]


def compute(text: str) -> tuple[str, str]:
    """Return the compute type, and what was assumed if it is only the nearest. Before cuBLAS 11 it was a data type."""
    name = text.partition("(")[0].removeprefix("CUBLAS_").removeprefix("COMPUTE_")
    name = name.removeprefix("CUDA_R_").removeprefix("CUDA_C_")
    if name in _COMPUTES:
        return _COMPUTES[name], ""
    if nearest := _COMPUTES.get(name.partition("_")[0]):
        return nearest, f"compute type {name}, which explorer lacks, is read as {nearest}"
    raise InputError(f"explorer has no compute type {name}")


def algo(fields: Mapping[str, str]) -> Algo | None:
    """Read an algo. Return None if a name is newer than these tables, since a guess would name another kernel."""
    numbers = {}
    for logged, (name, prefix, table) in _ALGO_FIELDS.items():
        if logged in fields:
            word = fields[logged].removeprefix(prefix)
            if word not in table and not word.isdecimal():
                return None
            numbers[name] = table[word] if word in table else int(word)
    return Algo(**numbers) if "id" in numbers else None
