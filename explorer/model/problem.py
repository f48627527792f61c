"""One GEMM, whole."""

import math
import operator
from collections.abc import Collection
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

from explorer.model.dtypes import COMPUTES, DTYPES, DType, dtype_name
from explorer.model.errors import InputError, unknown
from explorer.model.groups import groups_name, parse_groups
from explorer.model.scales import FOR_BLACKWELL, SCALINGS, block_bytes

MAX_SIZE = 2**31 - 1  # cuBLAS takes sizes as 32-bit integers
CHUNK = 65_535  # cuBLAS cuts a larger batch into launches of this many
DEFAULT_WORKSPACE = 32 << 20
MAX_ALIGNMENT = 16  # no kernel asks for more
FULL_ALIGNMENT = 256  # what cudaMalloc gives; cuBLAS tells no larger alignment apart

SIZES = ("m", "n", "k", "batch")
DERIVED = ("dtype_b", "out_dtype", "compute", "scaling", "api")  # from the type and epilogue, unless given
GEMM_APIS = ("strided", "pointer-array", "lt", "gemm")
DOT_APIS = ("dot", "dot-host")
GROUPED = "grouped"
OPERATIONS = "NTC"  # in the order of cublasOperation_t
LAYOUTS = tuple(a + b for a in OPERATIONS for b in OPERATIONS)
EPILOGUES = {"none": 1, "bias": 4, "relu": 2, "relu-bias": 6, "gelu": 32, "gelu-bias": 36}  # cublasLtEpilogue_t
GRADIENTS = {"dgelu": 192, "bgrada": 256, "bgradb": 512}
EPILOGUES |= GRADIENTS


class Matrix(NamedTuple):
    """An operand as it lies in memory: column-major, before any transposition. Sizes are in elements."""

    dtype: DType
    rows: int
    cols: int
    ld: int
    stride: int
    batch: int  # 1 if the whole batch shares it

    @property
    def elements(self) -> int:
        return self.rows * self.cols * self.batch

    @property
    def extent(self) -> int:
        """The bytes from its first element to its last, padding included."""
        return ((self.batch - 1) * self.stride + (self.cols - 1) * self.ld + self.rows) * self.dtype.size

    @property
    def overlaps_itself(self) -> bool:
        """Whether two entries of the batch share an element. They may interleave without that."""
        if self.batch == 1 or self.stride >= self.ld * self.cols:
            return False
        if self.elements * self.dtype.size > self.extent:
            return True
        # So many steps of one kind must never come within a column's length of some number of the other.
        (count, step), (others, other) = sorted([(self.batch, self.stride), (self.cols, self.ld)])
        for distance in range(step, min(count * step, (others - 1) * other + self.rows), step):
            if abs(distance - min((distance + other // 2) // other, others - 1) * other) < self.rows:
                return True
        return others > 1 and other < self.rows


class OverlapError(InputError):
    """A batch's outputs overlap."""


@dataclass(frozen=True, slots=True)
class Problem:
    """C[m,n] = alpha op(A)[m,k] op(B)[k,n] + beta C, `batch` times, in cuBLAS's column-major terms.

    An empty type, call or scaling takes the default that goes with `dtype`. A leading dimension or stride of None
    means packed, and a packed value is stored as None, so that equal problems compare equal.
    """

    m: int
    n: int
    k: int
    batch: int = 1
    dtype: str = "f32"
    layout: str = "NN"
    api: str = ""
    dtype_b: str = ""
    out_dtype: str = ""
    compute: str = ""
    lda: int | None = None
    ldb: int | None = None
    ldc: int | None = None
    stride_a: int | None = None
    stride_b: int | None = None
    stride_c: int | None = None
    align: int = FULL_ALIGNMENT
    alpha: float = 1.0
    beta: float = 0.0
    epilogue: str = "none"
    scaling: str = ""
    fast_accum: bool = False
    workspace: int = DEFAULT_WORKSPACE
    sm_count: int = 0
    bias_dtype: str | None = None  # None is the library's own choice, and is stored for that type too
    scaling_b: str | None = None  # None is as A's
    groups: str | None = None  # each member's n. Each has an A of its own; their Bs, and their Cs, lie side by side

    def __post_init__(self) -> None:
        self._settle_numbers()
        self._settle_words()
        self._settle_storage()
        self._check_call()
        self._check_scales()
        self._check_group()
        self._check_outputs()

    def _set(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)

    def _settle_numbers(self) -> None:
        for name in SIZES:
            self._set(name, _whole(name, getattr(self, name), 1, MAX_SIZE))
        self._set("workspace", _whole("workspace", self.workspace, 0, 1 << 36))
        self._set("sm_count", _whole("sm_count", self.sm_count, 0, MAX_SIZE))
        self._set("align", _whole("align", self.align, 1, FULL_ALIGNMENT))
        self._set("alpha", _finite("alpha", self.alpha))
        self._set("beta", _finite("beta", self.beta))

    def _settle_words(self) -> None:
        dtype = DTYPES[dtype_name(self.dtype)]
        self._set("dtype", dtype.name)
        self._set("dtype_b", dtype_name(self.dtype_b or dtype.name))
        self._set("out_dtype", dtype_name(self.out_dtype or dtype.out))
        self._set("compute", _word("compute type", self.compute or dtype.compute, COMPUTES))
        self._set("epilogue", _word("epilogue", self.epilogue, EPILOGUES))
        self._set("scaling", _word("scaling", self.scaling or _usual_scaling(dtype), SCALINGS))
        if self.scaling_b is not None:
            of_b = _word("scaling", self.scaling_b, SCALINGS)
            self._set("scaling_b", None if of_b == self.scaling else of_b)
        if self.groups is not None:
            self._set("groups", groups_name(self.groups))
        usual = GROUPED if self.groups else "lt" if dtype.is_fp8 or self.epilogue != "none" else "strided"
        self._set("api", _word("API", self.api or usual, (*GEMM_APIS, *DOT_APIS, GROUPED)))
        self._set("layout", layout_name(self.layout))
        if self.bias_dtype is not None:
            given = dtype_name(self.bias_dtype)
            self._set("bias_dtype", given if self.bias_length and given != self._usual_bias_dtype() else None)

    def _settle_storage(self) -> None:
        for letter, (rows, cols) in zip("abc", self._stored_shapes(), strict=True):
            ld, stride = getattr(self, f"ld{letter}"), getattr(self, f"stride_{letter}")
            if ld is not None:
                ld = _whole(f"ld{letter}", ld, 1, MAX_SIZE)
                if ld < rows:
                    raise InputError(f"ld{letter} is {ld}, but {letter.upper()} is stored with {rows} rows")
                self._set(f"ld{letter}", None if ld == rows else ld)
            if stride is not None:
                stride = _whole(f"stride_{letter}", stride, int(letter == "c" and self.batch > 1), 1 << 62)
                packed = stride == (ld or rows) * cols or (self.batch == 1 and (stride > 0 or letter == "c"))
                self._set(f"stride_{letter}", None if packed else stride)

    def _check_call(self) -> None:
        widest = self.widest_element
        if self.align & (self.align - 1) or self.align < widest:
            raise InputError(f"align is {self.align}: give a power of two from {widest}, the size of an element")
        if self.api != "lt" and self.epilogue != "none":
            raise InputError(f"the {self.api} call has no epilogue: {self.epilogue} needs the lt API")
        if self.has_bias_gradient and self.batch != 1:
            raise InputError(f"{self.epilogue} is that of one GEMM, but batch is {self.batch}")
        if self.api in ("gemm", GROUPED, *DOT_APIS) and self.batch != 1:
            raise InputError(f"the {self.api} call has no batch, but batch is {self.batch}")
        if self.api in DOT_APIS and (self.m, self.n, self.layout, self.alpha, self.beta) != (1, 1, "TN", 1, 0):
            raise InputError("a dot product has m = n = 1, layout TN, alpha 1 and beta 0; its length is k")
        if DTYPES[self.out_dtype].is_fp8 and self.beta:
            raise InputError(f"beta must be 0 for {self.out_dtype} output, since C is updated in place")
        if COMPUTES[self.compute].scale == "i32" and not (self.alpha.is_integer() and self.beta.is_integer()):
            raise InputError("alpha and beta must be whole numbers with i32 compute")

    def _check_scales(self) -> None:
        if not DTYPES[self.dtype].is_fp8 and (self.fast_accum or self.scaling != "none" or self.scaling_b):
            raise InputError(f"scaling and fast accumulation belong to e4m3, e5m2 and e2m1, not to {self.dtype}")
        if self.scaling_b and "none" in self.scalings:
            raise InputError("only one of A and B is scaled: give tensor for the other, whose scale may be 1")
        if self.api != "lt" and (self.is_probed_only or self.scaling_b or self.scaling not in SCALINGS[:3]):
            raise InputError(f"the {self.api} call has no such scales or type: they need the lt API")

    def _check_group(self) -> None:
        if (self.api == GROUPED) != bool(self.groups):
            raise InputError(f"groups go with the grouped call alone, and it needs them; this is the {self.api} call")
        if not self.groups:
            return
        if sum(self.members) != self.n:
            raise InputError(f"n is {self.n}, but the members of the group have {sum(self.members)} in all")
        if self.layout[1] != "N" or DTYPES[self.dtype].is_fp8 or self.stride_a is not None:
            raise InputError("a grouped call takes an untransposed B, an A for each member, and no FP8")

    def _check_outputs(self) -> None:
        if self.stride_c is not None and self.matrices[2].overlaps_itself:
            raise OverlapError(f"stride_c is {self.stride_c}, so the batch's outputs would overlap")

    def _usual_bias_dtype(self) -> str:
        return "bf16" if DTYPES[self.dtype].is_fp8 and self.out_dtype != "f16" else self.out_dtype

    def _stored_shapes(self) -> tuple[tuple[int, int], ...]:
        m, n, k = self.m, self.n, self.k
        return (m, k) if self.layout[0] == "N" else (k, m), (k, n) if self.layout[1] == "N" else (n, k), (m, n)

    @property
    def matrices(self) -> tuple[Matrix, Matrix, Matrix]:
        """The operands A, B and C."""
        a, b, c = self._stored_shapes()
        of_a = self._matrix(self.dtype, *a, self.lda, self.stride_a)
        return (
            of_a._replace(batch=len(self.members)) if self.groups else of_a,
            self._matrix(self.dtype_b, *b, self.ldb, self.stride_b),
            self._matrix(self.out_dtype, *c, self.ldc, self.stride_c),
        )

    def _matrix(self, dtype: str, rows: int, cols: int, ld: int | None, stride: int | None) -> Matrix:
        ld = ld or rows
        stride = ld * cols if stride is None else stride
        return Matrix(DTYPES[dtype], rows, cols, ld, stride, self.batch if stride else 1)

    @property
    def has_bias(self) -> bool:
        return "bias" in self.epilogue

    @property
    def has_bias_gradient(self) -> bool:
        """Whether the sums of op(A)'s rows, or of op(B)'s columns, are written where a bias would be read."""
        return self.epilogue in ("bgrada", "bgradb")

    @property
    def bias_length(self) -> int:
        """The length of the bias or its gradient, or 0 if there is neither."""
        return self.n if self.epilogue == "bgradb" else self.m if self.has_bias or self.has_bias_gradient else 0

    @property
    def epilogue_operand(self) -> Matrix | None:
        """The bias, its gradient, or for dgelu what the forward pass gave to GELU, which lies as C does."""
        if self.epilogue == "dgelu":
            return self.matrices[2]
        return Matrix(self.bias_type, self.bias_length, 1, self.bias_length, 0, 1) if self.bias_length else None

    @property
    def members(self) -> tuple[int, ...]:
        """The n of each member of a group."""
        return parse_groups(self.groups) if self.groups else ()

    @property
    def is_indirect(self) -> bool:
        """Whether the call is given arrays of pointers."""
        return self.api in ("pointer-array", GROUPED)

    @property
    def scalings(self) -> tuple[str, str]:
        """The scalings of A and of B."""
        return self.scaling, self.scaling_b or self.scaling

    @property
    def is_probed_only(self) -> bool:
        """Whether it is never run, since the verifier has no FP4 and none of Blackwell's scales."""
        has_fp4 = "e2m1" in (self.dtype, self.dtype_b, self.out_dtype)
        return has_fp4 or any(scaling in FOR_BLACKWELL for scaling in self.scalings)

    @property
    def bias_type(self) -> DType:
        return DTYPES[self.bias_dtype or self._usual_bias_dtype()]

    @property
    def scale_type(self) -> DType:
        """The type of alpha and beta."""
        return DTYPES[self.dtype if DTYPES[self.dtype].is_complex else COMPUTES[self.compute].scale]

    @property
    def widest_element(self) -> int:
        return max(DTYPES[name].size for name in (self.dtype, self.dtype_b, self.out_dtype))

    @property
    def flops(self) -> int:
        """The count of real operations, in which a complex multiply-add is eight."""
        return (8 if DTYPES[self.dtype].is_complex else 2) * self.m * self.n * self.k * self.batch

    @property
    def bytes(self) -> int:
        """The least traffic: each input read once and the output written once."""
        a, b, c = (-(-matrix.elements * matrix.dtype.bits // 8) for matrix in self.matrices)
        if members := self.members:  # an empty one reads nothing
            a = a // len(members) * (len(members) - members.count(0))
        scales = sum(
            block_bytes(each, lines, self.k) for each, lines in zip(self.scalings, (self.m, self.n), strict=True)
        )
        return a + b + c * (1 + bool(self.beta) + (self.epilogue == "dgelu")) + scales * self.batch

    @property
    def ceiling(self) -> str:
        """The name of the arithmetic ceiling that limits it."""
        own = DTYPES[self.dtype].ceiling
        return (COMPUTES[self.compute].ceiling or own) if own == "f32" else own

    @property
    def alignment(self) -> int:
        """The bytes, up to 16, to which every column of every operand is aligned. Fast kernels need 16."""
        return math.gcd(16, self.align, *(matrix.ld * matrix.dtype.size for matrix in self.matrices))

    @property
    def can_be_captured(self) -> bool:
        """Whether a graph can hold it. A dot with a host result waits, and a group has its sizes on the host."""
        return self.api not in ("dot-host", GROUPED)

    @property
    def shape(self) -> str:
        return f"{self.m}×{self.n}×{self.k}"

    @property
    def title(self) -> str:
        """A title such as `5×5×5 f32 NN batch 1000`."""
        many = f" in a group of {len(self.members)}" if self.groups else f" batch {self.batch}" * (self.batch > 1)
        return f"{self.shape} {self.type_text}{many}"

    @property
    def type_text(self) -> str:
        """The type, the layout and any epilogue, such as `bf16 TN bias`."""
        return f"{self.dtype} {self.layout}" + f" {self.epilogue}" * (self.epilogue != "none")

    @property
    def leading_sizes(self) -> dict[str, str]:
        """Return for each leading dimension the size that it must hold."""
        return {"lda": "m" if self.layout[0] == "N" else "k", "ldb": "k" if self.layout[1] == "N" else "n", "ldc": "m"}

    def steps_along(self, size: str) -> list[int]:
        """Return the bytes by which A, B and C each move on with one step along m, n or k."""
        operands = zip(("mk", "kn", "mn"), self.leading_sizes.values(), self.matrices, strict=True)
        return [0 if size not in sides else x.dtype.size * (1 if size == down else x.ld) for sides, down, x in operands]

    def takes_batch(self, batch: int) -> bool:
        """Return whether it can have this batch count. Some calls have none, and interleaved outputs limit it."""
        try:
            replace(self, batch=batch)
        except InputError:
            return False
        return True

    def apart_from(self, *names: str) -> tuple[object, ...]:
        """Return a key that is equal for problems which differ in these fields alone."""
        return tuple(value for name, value in self.as_dict().items() if name not in names)

    def as_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in FIELDS}

    def with_options(self, **options: Any) -> "Problem":
        """Return a copy with these fields changed. Those that followed its type, epilogue or layout do so again."""
        options |= {name: spell(options[name]) for name, spell in _SPELLED.items() if name in options}
        plain = Problem(1, 1, 1, dtype=self.dtype, epilogue=self.epilogue)
        fields = {name: x for name, x in self.as_dict().items() if name not in DERIVED or x != getattr(plain, name)}
        if self.api == "gemm" and (
            options.keys() & {"epilogue", "batch"} or DTYPES[options.get("dtype", "f32")].is_fp8
        ):
            del fields["api"]
        if options.get("dtype", self.dtype) != self.dtype:
            fields = {name: x for name, x in fields.items() if name not in _OF_THE_TYPE}
        if "groups" in options:
            fields |= {"n": sum(parse_groups(options["groups"])), "api": GROUPED}
        if "scaling" in options:
            fields["scaling_b"] = None
        for letter, old, new in zip("ab", self.layout, options.get("layout", self.layout), strict=True):
            if (old == "N") != (new == "N"):  # stored the other way round, and packed; what was shared still is
                fields |= {f"ld{letter}": None, f"stride_{letter}": 0 if fields[f"stride_{letter}"] == 0 else None}
        return Problem(**fields | options)

    def as_pairs(self) -> str:
        """Return every field as `name=value`, packed ones left out: the name of its NVTX range."""
        return " ".join(f"{name}={value}" for name, value in self.as_dict().items() if value is not None)


class _OverlappingProblem(Problem):
    __slots__ = ()

    def _check_outputs(self) -> None:
        pass


def stored_problem(**values: Any) -> Problem:
    """Make a problem from a stored run or plan. In format 1 a batch's outputs may overlap, and it must open."""
    try:
        return Problem(**values)
    except OverlapError:
        return _OverlappingProblem(**values)


FIELDS = tuple(field.name for field in fields(Problem))
_OF_THE_TYPE = (*DERIVED[:4], "fast_accum", "bias_dtype", "scaling_b")


def _usual_scaling(dtype: DType) -> str:
    return "nvfp4" if dtype.bits == 4 else "tensor" if dtype.is_fp8 else "none"


def layout_name(text: str) -> str:
    layout = str(text).strip().upper()
    if layout not in LAYOUTS:
        raise InputError(f"unknown layout {text!r}: give N, T or C for A and then for B, as in NN or TN")
    return layout


_SPELLED = {"dtype": dtype_name, "layout": layout_name}


def _whole(name: str, value: Any, least: int, most: int) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise InputError(f"{name} must be a whole number, not {value!r}") from None
    if not least <= number <= most:
        raise InputError(f"{name} is {number}, but must be from {least} to {most:,}")
    return number


def _finite(name: str, value: Any) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"{name} must be a finite number, not {value!r}")
    return number


def _word(what: str, text: str, valid: Collection[str]) -> str:
    word = str(text).strip().lower().replace("_", "-")
    if word not in valid:
        raise unknown(what, text, valid)
    return word
