"""One problem and its settings as an instance of pipelined.cuh."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple

from explorer.candidates import templates
from explorer.candidates.pipelined.instruction import wgmma
from explorer.candidates.recipes.finish import can_finish, finish
from explorer.candidates.rounding import round_up
from explorer.candidates.templates import column_alignment, element, sum_type, template_text
from explorer.model.dtypes import DTYPES, DType
from explorer.model.environment import Target
from explorer.model.problem import CHUNK, MAX_SIZE, Matrix, Problem
from explorer.model.steps import (
    BIAS,
    SCRATCH,
    A,
    Arguments,
    B,
    C,
    Count,
    D,
    Given,
    KernelSource,
    LaunchStep,
    Place,
    Program,
)

AMPERE, HOPPER = 80, 90
WARPGROUP, ROWS_A_CONSUMER = 128, 64
CHUNK_BYTES = 128  # of k, in each row and column of a stage
MAX_COLUMNS, MAX_CONSUMERS, MAX_STAGES = 256, 4, 8
REGISTERS_AN_SM, MAX_REGISTERS = 65_536, 248
MIN_STAGED_ELEMENTS = 1 << 21  # of an odd 16-bit Y, from which it is packed by way of shared memory
_HEADERS = ("barriers", "operands", "results")
_SIZES = ("rows", "columns", "k", "batch", "ld_x", "ld_y", "ld_d", "stride_x", "stride_y", "stride_d")
_POINTERS = "const void *x, const void *y, const void *c, const void *bias, void *d, const void *images"


@dataclass(frozen=True)
class Pipelined:
    x: Literal["A", "B"]  # the operand that goes through the consumers' registers. The other is Y
    consumers: int  # warpgroups, each with 64 of X's rows or columns
    columns: int  # of Y in one tile. A complex one counts twice
    stages: int
    splits: int = 1  # blocks that share one tile's k
    packs: bool = False  # a kernel before it converts all of Y into scratch
    blocks: int = 1  # on one SM
    stages_output: bool = False  # through shared memory, as a 16-bit output always does
    uses_wgmma: bool = True  # on Hopper. Otherwise, and elsewhere, it uses mma.sync

    @property
    def text(self) -> str:
        tile = f"{ROWS_A_CONSUMER * self.consumers} of {self.x} x{self.columns}"
        options = " packed" * self.packs + " staged" * self.stages_output + " mma.sync" * (not self.uses_wgmma)
        return f"{type(self).__name__.lower()} {tile}/{self.stages}/{self.splits}/{self.blocks}{options}"


class Side(NamedTuple):
    """X or Y."""

    place: Place
    matrix: Matrix
    size: int  # m or n
    is_along_k: bool
    conjugates: bool
    align: int

    @property
    def type(self) -> str:
        flags = f"{self.is_along_k}, {self.conjugates}".lower()
        return f"Operand<{element(self.matrix.dtype)}, {flags}, {self.align}>"


class Registers(NamedTuple):
    """The registers of one thread."""

    at_launch: int
    producer: int
    consumer: int


def sides(problem: Problem, setting: Pipelined) -> tuple[Side, Side]:
    """Return X and Y."""
    of_a, of_b = _a_and_b(problem)
    return (of_a, of_b) if setting.x == "A" else (of_b, of_a)


@lru_cache(maxsize=64)
def _a_and_b(problem: Problem) -> tuple[Side, Side]:
    (a, b, _), (op_a, op_b) = problem.matrices, tuple(problem.layout)
    of_a = Side(A, a, problem.m, op_a != "N", op_a == "C" and a.dtype.is_complex, column_alignment(problem, a))
    of_b = Side(B, b, problem.n, op_b == "N", op_b == "C" and b.dtype.is_complex, column_alignment(problem, b))
    return of_a, of_b


def tile_of(problem: Problem, setting: Pipelined) -> tuple[int, int, int]:
    """Return a tile's elements of X and of Y, and a chunk's of k."""
    dtype = DTYPES[problem.dtype]
    return ROWS_A_CONSUMER * setting.consumers, setting.columns // (1 + dtype.is_complex), CHUNK_BYTES // dtype.size


def tiles_in(problem: Problem, setting: Pipelined) -> int:
    (rows, columns, _), (x, y) = tile_of(problem, setting), sides(problem, setting)
    return -(-x.size // rows) * -(-y.size // columns) * problem.batch * setting.splits


def converts(y: Side) -> bool:
    """Return whether Y must go through registers on its way into an image."""
    return y.matrix.dtype.size > 2 or y.align < 4


def _image_lines(y: Side, columns: int) -> int:
    return columns if y.is_along_k else round_up(columns, 64 if y.matrix.dtype.size == 2 else 32)


def image_bytes(y: Side, columns: int) -> int:
    return _image_lines(y, columns) * (128 if y.matrix.dtype.size == 2 else 3 * 64)


def _written(problem: Problem, setting: Pipelined) -> DType:
    return DTYPES[problem.out_dtype] if setting.splits == 1 else sum_type(problem)


def stages_output(problem: Problem, setting: Pipelined) -> bool:
    return setting.stages_output or _written(problem, setting).size == 2


def shared_bytes(problem: Problem, setting: Pipelined) -> int:
    """Return what `Layout` of the template takes, which asserts that the two agree."""
    (rows, columns, depth), (x, y) = tile_of(problem, setting), sides(problem, setting)
    size = x.matrix.dtype.size
    lines, length = (rows, depth) if x.is_along_k else (depth, rows)
    staged = lines * (length * size + (32 if size > (2 if x.is_along_k else 4) else 16))
    lines, length = (columns, ROWS_A_CONSUMER) if setting.x == "A" else (ROWS_A_CONSUMER, columns)
    size = _written(problem, setting).size
    unit = 16 if setting.x == "A" or size == 2 else 32
    staging = lines * (round_up(length * size + 16, unit) | unit) * stages_output(problem, setting)
    return setting.stages * (image_bytes(y, setting.columns) + staged + 16) + setting.consumers * staging


def registers(problem: Problem, setting: Pipelined, can_resize: bool = True) -> Registers | None:
    """Share out an SM's registers, or return None if too few are left for the sums."""
    y, groups = sides(problem, setting)[1], setting.consumers + 1
    size = y.matrix.dtype.size
    at_launch = _registers_at_launch(setting)
    # A thread holds two chunks of Y: one that is loading, and one that it stores.
    held = _image_lines(y, setting.columns) * {2: 3, 4: 2, 8: 1}[size] // 4
    producer = round_up(40 + (held + 8 if converts(y) and not setting.packs else 0), 8)
    needed = setting.columns // (2 if size == 2 else 1) + 40 + 16 * stages_output(problem, setting)
    if setting.columns // 2 + 32 > at_launch:  # ptxas holds each instruction to the count at launch
        return None
    if max(producer, needed + 24 * can_resize) <= at_launch:
        return Registers(at_launch, at_launch, at_launch)
    consumer = min((at_launch * groups - producer) // setting.consumers // 8 * 8, MAX_REGISTERS)
    return Registers(at_launch, producer, consumer) if can_resize and consumer >= needed and producer <= 232 else None


def _registers_at_launch(setting: Pipelined) -> int:
    return min(REGISTERS_AN_SM // (WARPGROUP * (setting.consumers + 1) * setting.blocks) // 8 * 8, MAX_REGISTERS)


def has_wgmma(target: Target, setting: Pipelined) -> bool:
    return setting.uses_wgmma and target.architecture == HOPPER


def fits(problem: Problem, setting: Pipelined) -> bool:
    limits = ((setting.consumers, MAX_CONSUMERS), (setting.stages - 1, MAX_STAGES - 1), (setting.blocks, 4))
    is_valid = all(1 <= value <= most for value, most in limits) and setting.columns in range(8, MAX_COLUMNS + 1, 8)
    if not (is_valid and setting.splits >= 1 and templates.can_generate(problem)):
        return False
    y = sides(problem, setting)[1]
    return (
        (setting.splits == 1 or can_finish(problem))
        and (not setting.packs or max(y.size // tile_of(problem, setting)[1] + 1, _images(problem, y)) <= CHUNK)
        and max(problem.m, problem.n, problem.k, tiles_in(problem, setting)) < MAX_SIZE // 2
        and registers(problem, setting) is not None
    )


def _images(problem: Problem, y: Side) -> int:
    """Return for how many batch entries Y is packed."""
    return problem.batch if problem.is_indirect else y.matrix.batch


def program(target: Target, problem: Problem, setting: Pipelined) -> Program:
    (x, y), (_, columns, depth), out = sides(problem, setting), tile_of(problem, setting), problem.matrices[2]
    steps, images = [], 0
    if setting.packs:
        steps.append(_pack(problem, setting, x, y))
        # An upper bound that is linear in each size, so that one guard covers a range.
        a_column = round_up(image_bytes(y, setting.columns), columns * depth) // (columns * depth)
        images = round_up(y.size + columns, 8) * (problem.k + depth) * round_up(a_column, 2) * _images(problem, y)
    place = D
    if setting.splits > 1:
        out = Matrix(sum_type(problem), problem.m, problem.n, problem.m, problem.m * problem.n, problem.batch)
        place = SCRATCH.past(images)
    matrices = (x.matrix, y.matrix, out)
    sizes = (x.size, y.size, problem.k, problem.batch, *(m.ld for m in matrices), *(m.stride for m in matrices))
    places = (x.place, y.place, C, BIAS, place, SCRATCH)
    arguments: Arguments = (*places, Given.SCALARS, *map(Count, sizes))
    grid = (Count((problem.sm_count or target.sm_count) * setting.blocks),)
    threads, memory = WARPGROUP * (setting.consumers + 1), shared_bytes(problem, setting)
    kernel = _main_kernel(target, problem, setting, out)
    steps.append(LaunchStep(kernel, grid, threads, memory, arguments, allows_pdl=setting.packs))
    is_split = setting.splits > 1
    if is_split:
        steps.append(finish(problem, place, out, setting.splits, out.elements))
    scratch = images + is_split * setting.splits * out.extent
    return Program(tuple(steps), scratch, cuts_k=is_split, emulates=x.matrix.dtype.size > 2)


def _main_kernel(target: Target, problem: Problem, setting: Pipelined, out: Matrix) -> KernelSource:
    (x, y), is_wgmma = sides(problem, setting), has_wgmma(target, setting)
    shares = registers(problem, setting) if is_wgmma else [_registers_at_launch(setting)] * 3
    assert shares
    instruction, text = wgmma(setting.columns, "f16" if problem.dtype == "f16" else "bf16", y.is_along_k)
    members = templates.output_members(problem) if setting.splits == 1 else {"Out": element(out.dtype)}
    members |= {"X": x.type, "Y": y.type, "Instruction": instruction if is_wgmma else "void"}
    members |= {"x_is_a": setting.x == "A", "align_d": column_alignment(problem, out), "indirect": problem.is_indirect}
    members |= {name: getattr(setting, name) for name in ("consumers", "columns", "stages", "splits")}
    members |= {"stages_output": stages_output(problem, setting), "has_epilogue": problem.epilogue != "none"}
    members |= {"is_packed": setting.packs, "shared_bytes": shared_bytes(problem, setting)}
    members |= dict(zip(("registers", "producer_registers", "consumer_registers"), shares, strict=True))
    return templates.kernel_source(
        f"{type(setting).__name__.lower()}_{problem.dtype}_{ROWS_A_CONSUMER * setting.consumers}x{setting.columns}",
        "pipelined/pipelined.cuh",
        members,
        (WARPGROUP * (setting.consumers + 1), setting.blocks),
        ", ".join([_POINTERS, "Scalars scalars", *(f"long long {name}" for name in _SIZES)]),
        is_architecture_specific=is_wgmma,
        headers=(*_headers(), *[text] * is_wgmma),
        min_architecture=HOPPER if setting.packs else AMPERE,
    )


def _pack(problem: Problem, setting: Pipelined, x: Side, y: Side) -> LaunchStep:
    _, columns, depth = tile_of(problem, setting)
    members: dict[str, int | str] = {"Y": y.type, "columns": setting.columns, "x_conjugates": x.conjugates}
    members |= {"indirect": problem.is_indirect, "is_staged": y.align < 4 and y.matrix.elements >= MIN_STAGED_ELEMENTS}
    kernel = templates.kernel_source(
        f"pack_{problem.dtype}",
        "pipelined/pipelined.cuh",
        members,
        (WARPGROUP, 1),
        "const void *y, void *images, long long columns, long long k, long long ld, long long stride",
        "pack",
        headers=_headers(),
        min_architecture=HOPPER,
    )
    grid = (Count(problem.k, depth), Count(y.size, columns), Count(_images(problem, y)))
    sizes = (y.size, problem.k, y.matrix.ld, y.matrix.stride)
    return LaunchStep(kernel, grid, WARPGROUP, 0, (y.place, SCRATCH, *map(Count, sizes)))


def _headers() -> tuple[str, ...]:
    return tuple(template_text(f"pipelined/{name}.cuh") for name in _HEADERS)
