"""One problem and its settings as an instance of tiled.cuh."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from explorer.candidates import templates
from explorer.candidates.banks import passes_for
from explorer.candidates.recipes.finish import can_finish, finish
from explorer.candidates.rounding import round_up
from explorer.candidates.templates import element, sum_type
from explorer.model.environment import Target
from explorer.model.problem import MAX_ALIGNMENT, MAX_SIZE, Matrix, Problem
from explorer.model.steps import BIAS, SCRATCH, A, B, C, Count, D, Given, LaunchStep, Program

WORD = MAX_ALIGNMENT
MAX_SUM_REGISTERS = 128
REGISTERS_AN_SM, MAX_BLOCKS_AN_SM = 65_536, 16
MAX_BYTES_AHEAD = 128 << 10  # of one batch entry's A and B
SHORT_LINE = 96  # in bytes. Padding a shorter line costs more than its bank conflicts


@dataclass(frozen=True)
class Tiled:
    tile: tuple[int, int, int]  # of one block: along m, along n, and a chunk of k
    workers: tuple[int, int, int]  # along the same three: warps on the tensor cores, or else threads
    on_tensor_cores: bool
    stages: int = 1  # chunks in shared memory at once
    splits: int = 1  # blocks that share one tile's k

    @property
    def threads(self) -> int:
        count = math.prod(self.workers)
        return 32 * (count if self.on_tensor_cores else math.ceil(count / 32))

    @property
    def text(self) -> str:
        tile, workers = ("x".join(map(str, each)) for each in (self.tile, self.workers))
        unit = "warps" if self.on_tensor_cores else "threads"
        return f"{type(self).__name__.lower()} {tile}/{workers} {unit}/{self.stages}/{self.splits}"


class Panel(NamedTuple):
    """A tile of one operand in shared memory."""

    lines: int
    length: int
    pitch: int
    align: int
    bytes: int
    passes: int  # that a warp's access takes


def fits(problem: Problem, setting: Tiled) -> bool:
    sizes, numbers = (problem.m, problem.n, problem.k), (*setting.workers, setting.stages, setting.splits)
    if not templates.can_generate(problem) or min(numbers) < 1 or setting.threads > 1024 or setting.stages > 8:
        return False
    if not all(1 <= length <= size for length, size in zip(setting.tile, sizes, strict=True)):
        return False
    chunks = math.ceil(problem.k / setting.tile[2])
    if setting.splits > chunks or (setting.stages == 1 and chunks > setting.splits):
        return False
    return (
        (setting.splits == 1 or can_finish(problem))
        and max(sizes) < MAX_SIZE // 2
        and _blocks(problem, setting).value <= MAX_SIZE
        and sum_registers(problem, setting) <= MAX_SUM_REGISTERS
    )


def _blocks(problem: Problem, setting: Tiled) -> Count:
    return Count(problem.n, setting.tile[1], math.ceil(problem.m / setting.tile[0]) * problem.batch * setting.splits)


def shares(problem: Problem, setting: Tiled) -> tuple[int, int]:
    """Return a worker's rows and columns: elements for a thread, and fragments for a warp."""
    unit = (8 if sum_type(problem).is_complex else 16, 8) if setting.on_tensor_cores else (1, 1)
    rows, cols = (math.ceil(setting.tile[i] / (unit[i] * setting.workers[i])) for i in (0, 1))
    return rows, cols


def sum_registers(problem: Problem, setting: Tiled) -> int:
    on_tensor_cores = 4 if problem.matrices[0].dtype.size == 2 else 8
    return math.prod(shares(problem, setting)) * (
        on_tensor_cores if setting.on_tensor_cores else sum_type(problem).size // 4
    )


def stages_used(problem: Problem, setting: Tiled) -> int:
    return min(setting.stages, math.ceil(problem.k / setting.tile[2] / setting.splits))


def shared_bytes(problem: Problem, setting: Tiled) -> int:
    a, b, d = panels(problem, setting)
    is_reduced = setting.splits > 1 or setting.workers[2] > 1
    results = (
        setting.workers[2] * (setting.tile[0] * setting.tile[1] | 1) * sum_type(problem).size if is_reduced else d.bytes
    )
    return max(stages_used(problem, setting) * (a.bytes + b.bytes), results)


def blocks_an_sm(target: Target, problem: Problem, setting: Tiled) -> int:
    least = 64 if setting.on_tensor_cores and problem.matrices[0].dtype.size > 2 else 48  # ptxas needs them for f64
    registers = min(max(least, 40 + 5 * sum_registers(problem, setting) // 4 + 2 * sum(shares(problem, setting))), 255)
    by_memory = (target.shared_bytes + 1024) // (shared_bytes(problem, setting) + 1024)
    return max(min(REGISTERS_AN_SM // (registers * setting.threads), by_memory, MAX_BLOCKS_AN_SM), 1)


def is_along_k(problem: Problem) -> tuple[bool, bool]:
    return problem.layout[0] != "N", problem.layout[1] == "N"


@lru_cache(maxsize=4096)
def panels(problem: Problem, setting: Tiled) -> tuple[Panel, Panel, Panel]:
    """Return the shared-memory panels of A, B and D."""
    (m, n, k), (down, across, _), (a, b, d) = setting.tile, setting.workers, problem.matrices
    if setting.on_tensor_cores:
        held = 2 if a.dtype.size == 2 else 1
        of_a = of_b = tuple((lane // 4, lane % 4 * held) for lane in range(32))
        of_d = tuple((lane % 4 * 2, lane // 4) for lane in range(32))
    else:
        places = [(lane % down, lane // down % across, lane // (down * across)) for lane in range(32)]
        of_a, of_b = tuple((row, p) for row, _, p in places), tuple((col, p) for _, col, p in places)
        of_d = tuple((col, row) for row, col, _ in places)
    made = []
    for matrix, side, lanes, along_k in zip((a, b), (m, n), (of_a, of_b), is_along_k(problem), strict=True):
        turned = tuple((p, each) for each, p in lanes)
        made.append(_panel(problem, matrix, side, k, lanes) if along_k else _panel(problem, matrix, k, side, turned))
    return made[0], made[1], _panel(problem, d, n, m, of_d, is_written=True)


def _panel(
    problem: Problem,
    matrix: Matrix,
    lines: int,
    length: int,
    lanes: tuple[tuple[int, int], ...],
    is_written: bool = False,
) -> Panel:
    """Lay out one panel. `lanes` has the line and the element that each lane of a warp touches at once."""
    size = matrix.dtype.size
    moves = (length if length < matrix.rows else 0, lines * matrix.ld if lines < matrix.cols else 0)
    steps = (*moves, matrix.stride if problem.batch > 1 else 0)
    align = size if problem.api == "pointer-array" else math.gcd(WORD, problem.align, *(x * size for x in steps))
    # Between two lines there must be room for the rest of the last word and the start of the first.
    least = length + (WORD - math.gcd(align, matrix.ld * size)) // size
    per_word = WORD // size
    padded = [least + (matrix.ld - least) % per_word + more * per_word for more in range(8)]
    if length == matrix.ld:
        # Lines that are stored one by one and end inside a word take many narrow writes, which cost more still.
        may_pad = length * size >= SHORT_LINE and not (is_written and math.gcd(align, length * size) < WORD)
        padded = [length, *(padded if may_pad else ())]
    pitch = min(padded[:1] if lines == 1 else padded, key=lambda each: _passes(lanes, each, size))
    end = WORD - align + ((lines - 1) * pitch + length) * size
    return Panel(lines, length, pitch, align, round_up(end, WORD), _passes(lanes, pitch, size))


@lru_cache(maxsize=1 << 14)
def _passes(lanes: tuple[tuple[int, int], ...], pitch: int, size: int) -> int:
    return passes_for({line * pitch + at for line, at in lanes}, size)


def _reads_ahead(problem: Problem, setting: Tiled) -> bool:
    """Return whether a block brings a later entry's operands into the L2.

    In 16 bits the sums fill the registers, so an SM holds too few entries to hide the memory's latency.
    """
    inputs = problem.matrices[:2]
    is_packed = problem.batch > 1 and not problem.is_indirect and all(x.stride == x.rows * x.cols for x in inputs)
    is_small = sum(x.stride * x.dtype.size for x in inputs) <= MAX_BYTES_AHEAD
    return is_packed and is_small and inputs[0].dtype.size == 2 and setting.stages == setting.splits == 1


def program(target: Target, problem: Problem, setting: Tiled) -> Program:
    (a, b, d), staged, along = problem.matrices, panels(problem, setting), is_along_k(problem)
    types = [
        f"Panel<{element(x.dtype)}, {each.lines}, {each.length}, {x.ld}, {each.pitch}, {each.align}>"
        for x, each in zip((a, b, d), staged, strict=True)
    ]
    members = templates.output_members(problem)
    knows_n = problem.batch > 1 or problem.n == setting.tile[1]
    members |= {"D": types[2], "m": problem.m, "knows_n": knows_n, "n": problem.n if knows_n else 0, "k": problem.k}
    for number, (name, matrix) in enumerate(zip("AB", (a, b), strict=True)):
        flags = f"{along[number]}, {problem.layout[number] == 'C'}".lower()
        members[name] = f"Operand<{types[number]}, {flags}, {matrix.ld}, {setting.tile[number]}>"
    members |= dict(
        zip(("tile_m", "tile_n", "tile_k", "down", "across", "lanes"), (*setting.tile, *setting.workers), strict=True)
    )
    members |= templates.strides(problem) | {"ldd": d.ld}
    members |= {"threads": setting.threads, "on_tensor_cores": setting.on_tensor_cores, "splits": setting.splits}
    members |= {"stages": setting.stages, "b_offset": staged[0].bytes, "stage_bytes": staged[0].bytes + staged[1].bytes}
    is_whole = setting.tile[:2] == (problem.m, problem.n)
    members["may_be_gram"] = is_whole and a == b and along[0] == along[1] and staged[0][:5] == staged[1][:5]
    members["entries_ahead"] = 2 * target.sm_count if _reads_ahead(problem, setting) else 0  # as many as run at once
    members["indirect"] = problem.api == "pointer-array"
    kernel = templates.kernel_source(
        f"{type(setting).__name__.lower()}_{problem.dtype}_{setting.tile[0]}x{setting.tile[1]}x{setting.tile[2]}",
        "tiled/tiled.cuh",
        members,
        (setting.threads, blocks_an_sm(target, problem, setting)),
        f"{templates.GEMM_PARAMETERS}, long long n, long long batch",
    )
    arguments = (
        A,
        B,
        C,
        BIAS,
        D if setting.splits == 1 else SCRATCH,
        Given.SCALARS,
        Count(problem.n),
        Count(problem.batch),
    )
    step = LaunchStep(kernel, (_blocks(problem, setting),), setting.threads, shared_bytes(problem, setting), arguments)
    if setting.splits == 1:
        return Program((step,), cuts_k=setting.workers[2] > 1)
    part = Matrix(sum_type(problem), problem.m, problem.n, problem.m, problem.m * problem.n, problem.batch)
    adding = finish(problem, SCRATCH, part, setting.splits, part.elements)
    return Program((step, adding), setting.splits * part.extent, cuts_k=True)
