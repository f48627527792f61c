"""What a kernel's name says about it. NVIDIA documents none of this, so an unknown name passes through."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from explorer.model.measurements import SIGNATURE_JOIN
from explorer.model.names import kernel_name

# cuBLAS numbers its CUTLASS kernels by architecture. Other projects' are templates, or lack the number.
_CUTLASS = r"^(?:cutlass\w*::Kernel\d*<)?cutlass(?:_\d\d+|3x_sm\d+)"
OTHER_BLAS, GENERATED = "blas", "generated"

# The first pattern that matches names the family. People call their own kernels sgemm_tiled or gemv_kernel, so a
# common prefix is not enough.
FAMILIES = {
    GENERATED: r"^explorer_[a-z]+_\w*_h[0-9a-f]{8,}$",
    "nvjet": r"^nvjet_",
    "xmma": r"^sm\d+_xmma_gemm_",
    "cutlass simt": _CUTLASS + r"_simt_[sdcz]gemm",
    "cutlass wmma": _CUTLASS + r"_wmma_\w*gemm",
    "cutlass": _CUTLASS + r"\w*gemm",
    "gemmSN": r"^gemmSN_",
    "gemmk1": r"^gemmk1_",
    "gemv": r"^(?:internal::)?gemv(?:x|2[NT]_kernel|NSP_kernel|[NT]_kernel_(?:val|ref))|^gemv\w*<.*cublas",
    "magma": r"^magma_\w*gemm",
    "fermi": r"^fermi\w*gemm|^(?:batch_)?gemm_kernel\dx\d_\w*(?:core|val|ref)\b",
    "sass": r"^(?:kepler|maxwell|pascal|volta|turing|ampere|hopper)_(?:\w+_)?g?[sdczhi]\d*gemm"
    r"|^[sdczh]gemm(?:Ex)?_(?:largek|sm\d\d_|sm_heavy|\d+x\d+x\d+_[NTC]{2})",
    "dot": r"^dot_kernel<.*(?:cublas|, 128, )",
    "reduce": r"^(?:cublasLt::)?(?:splitKreduce_kernel|reduce_1Block_kernel)",
    "epilogue": r"^cublasLt::|^(?:\w+::)*epilogue::impl::globalKernel|^globalKernel<",
    "scal": r"^scal_(?:64addr_)?kernel(?:_val|_ref)?<",
    OTHER_BLAS: r"_cublas$|^\w+<.*\bcublas[A-Z]\w*(?:Params|Tensor)|^(?:axpy|copy|swap|rot|ger)_kernel_(?:val|ref)<"
    r"|^(?:nrm2|asum|iamax|iamin)_kernel<|^(?:batch_)?trsm_(?:left|right|[lr][nt]?_\w+)_kernel<",
}
UNKNOWN = "other"

# cuDNN, TensorRT and cuSPARSELt build kernels from the same generators.
_OTHER_LIBRARY = re.compile(r"fprop|dgrad|wgrad|implicit_gemm|cudnn|cusparse|cutensor|^trt_|_trt\b|sparse_?gemm")
_FAMILY_PATTERNS = {family: re.compile(pattern) for family, pattern in FAMILIES.items()}
_TILE = re.compile(r"_(?:tilesize)?(\d+)x(\d+)(?:x(\d+))?(?:_(\d+)x(\d+)(?![\dx]))?")
_STAGES = re.compile(r"_stage(\d+)|_stages_\d+x(\d+)")
_CLUSTER = re.compile(r"_cgasize(\d+)x(\d+)|^nvjet_.*?_\d+x\d+_\d+x\d+_(\d+)x(\d+)|_\d+x\d+x\d+_(\d+)x(\d+)x1_")
_SPLIT_K = re.compile(r"split_?k", re.IGNORECASE)
_ALIGNMENT = re.compile(r"_align(\d+)|_aligna(\d+)")

_TENSOR_CORES = re.compile(r"tensorop|_tensor\d+x|_warpgroupsize|_[shi]\d{3,}gemm|^nvjet_|tf32")
_ONE_ALIGNMENT = re.compile(r"_g?[dzc]\d+\w*gemm|gemm_(?:[a-z]+_)*(?:c?f64|cf32|f8|u?e\dm\d)")
# The inputs' type follows "gemm". What stands before it is the output's, or what f32 inputs are rounded to.
_INPUT_BYTES = {r"_i\d+(?:x\d+)*gemm|gemm_[isu]8": 1, r"_h\d+(?:x\d+)*gemm|gemm_(?:[a-z]+_)*b?f16": 2}


@dataclass(frozen=True)
class Kernel:
    name: str
    family: str = UNKNOWN
    tile: tuple[int, int] | None = None  # of C, for one block
    tile_k: int | None = None
    stages: int | None = None
    cluster: tuple[int, int] | None = None
    split_k: bool = False
    alignment: int | None = None  # what it asks of its operands, in `alignment_unit`
    alignment_unit: str = ""  # CUTLASS counts elements and xmma counts bytes

    @property
    def is_cublas(self) -> bool:
        return self.family not in (UNKNOWN, GENERATED)

    @property
    def uses_tensor_cores(self) -> bool:
        return self.is_cublas and "_ffma_" not in self.name and bool(_TENSOR_CORES.search(self.name))

    @property
    def is_misaligned(self) -> bool:
        """Whether it is a tensor-core kernel for operands aligned to less than 16 bytes.

        The kernels without tensor cores, and those for f64 and complex types, ask for one element whatever the sizes.
        FP8 has no kernels for less than 16 bytes, whatever their names say.
        """
        if self.alignment is None or not self.uses_tensor_cores or _ONE_ALIGNMENT.search(self.name):
            return False
        element = next((size for pattern, size in _INPUT_BYTES.items() if re.search(pattern, self.name)), 4)
        return self.alignment * (element if self.alignment_unit == "elements" else 1) < 16

    @property
    def label(self) -> str:
        """A short name, as in `xmma 32×32`. Several kernels can share one."""
        if self.family in (UNKNOWN, OTHER_BLAS):
            bare = re.sub(r"(?<=\w)<.*", "", self.name)
            return bare if len(bare) <= 40 else bare[:39] + "…"
        if self.family == GENERATED:
            return f"{self.name.split('_')[1]} kernel"
        words = [self.family, _times(self.tile), "split-K" if self.split_k and self.family != "reduce" else ""]
        if self.family in ("cutlass", "cutlass wmma") and self.alignment is not None and self.alignment < 8:
            words.append(f"align{self.alignment}")
        return " ".join(word for word in words if word)

    @property
    def long_label(self) -> str:
        """The label, with what most often tells two kernels of one tile apart."""
        words = [self.label]
        if self.tile is None and self.is_cublas:
            words.append("/".join(re.findall(r"(?<=[<,] )\d+(?=[,>])", self.name.replace("<", "< "))))
        if self.stages:
            words.append(f"s{self.stages}")
        if self.cluster:
            words.append(f"c{_times(self.cluster)}" + "".join(re.findall(r"_([hv])_", self.name)))
        return " ".join(word for word in words if word)


@lru_cache(maxsize=1 << 14)
def decode_kernel(name: str) -> Kernel:
    """Return the family, tile, stages, cluster, split-K and alignment in a kernel's name, mangled or not."""
    name = kernel_name(name)
    family = next((family for family, pattern in _FAMILY_PATTERNS.items() if pattern.search(name)), None)
    if family is None or _OTHER_LIBRARY.search(name):
        return Kernel(name)
    tile = _TILE.search(name)
    stages, cluster, alignment = (_numbers(pattern, name) for pattern in (_STAGES, _CLUSTER, _ALIGNMENT))
    depth = tile and (tile[3] or tile[4])
    return Kernel(
        name,
        family,
        tile=(int(tile[1]), int(tile[2])) if tile else None,
        tile_k=int(depth) if depth else None,
        stages=stages[0] if stages else int(tile[5]) if tile and tile[5] else None,
        cluster=(cluster[0], cluster[1]) if cluster else None,
        split_k=bool(_SPLIT_K.search(name)),
        alignment=alignment[0] if alignment else None,
        alignment_unit="" if not alignment else "bytes" if "_aligna" in name else "elements",
    )


def kernels_of(signature: str) -> list[Kernel]:
    return [decode_kernel(name) for name in signature.split(SIGNATURE_JOIN)]


def signature_labels(signatures: Iterable[str]) -> dict[str, str]:
    """Return a label for each signature, as short as it can be while no two of these share one."""
    distinct = sorted(set(signatures) - {""})
    short = {signature: _label(signature, long=False) for signature in distinct}
    shared = Counter(short.values())
    labels = {key: label if shared[label] == 1 else _label(key, long=True) for key, label in short.items()}
    shared, seen = Counter(labels.values()), Counter[str]()
    for signature, label in labels.items():
        if shared[label] > 1:
            seen[label] += 1
            labels[signature] = f"{label} #{seen[label]}"
    return labels | {"": ""}


def short_label(signature: str) -> str:
    """Return a short label for a signature. Several signatures can share one."""
    return _label(signature, long=False) if signature else ""


def _label(signature: str, long: bool) -> str:
    kernels = kernels_of(signature)
    # A split-K kernel's label already implies the reduction that follows it.
    named = [kernel for kernel in kernels if not (kernel.family == "reduce" and kernels[0].split_k)] or kernels
    return SIGNATURE_JOIN.join(dict.fromkeys(kernel.long_label if long else kernel.label for kernel in named))


def _numbers(pattern: re.Pattern[str], name: str) -> list[int]:
    match = pattern.search(name)
    return [int(group) for group in match.groups() if group] if match else []


def _times(pair: tuple[int, int] | None) -> str:
    return f"{pair[0]}×{pair[1]}" if pair else ""
