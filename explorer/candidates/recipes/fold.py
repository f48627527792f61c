"""A batch with a shared operand as one GEMM, where the others already lie side by side. No data moves."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from explorer.candidates.pruner import Pruner
from explorer.candidates.recipes.recipe import InnerPruner, Recipe, RecipeKind, can_rearrange
from explorer.candidates.tiled.kinds import Deep, DeepKind
from explorer.model.environment import Target
from explorer.model.problem import MAX_SIZE, Matrix, Problem
from explorer.model.steps import A, B, MatmulStep, Program

FAR_FROM_IDEAL = 1.5


@dataclass(frozen=True)
class Fold(Recipe):
    kernel: Deep | None = None  # in the library's place

    @property
    def text(self) -> str:
        inner = self.kernel or self.algo
        return f"fold {inner.text if inner else 'heuristic'}"


class FoldKind(RecipeKind[Fold]):
    name, settings = "fold", Fold

    def variants(self, pruner: Pruner) -> Iterator[Fold]:
        yield Fold()

    def search(self, pruner: Pruner) -> None:
        super().search(pruner)
        if pruner.ranked(Fold) and not pruner.is_at_ideal(FAR_FROM_IDEAL):
            DeepKind().search(InnerPruner(pruner, self.main_call(pruner.problem, Fold()), Fold))

    def fits(self, problem: Problem, candidate: Fold) -> bool:
        step = _folded(problem)
        return step is not None and (not candidate.kernel or DeepKind().fits(step.problem, candidate.kernel))

    def main_call(self, problem: Problem, candidate: Fold) -> Problem:
        step = _folded(problem)
        assert step
        return step.problem

    def program(self, target: Target, problem: Problem, candidate: Fold) -> Program:
        step = _folded(problem)
        assert step
        if not candidate.kernel:
            return Program((replace(step, algo=candidate.algo),))
        inner = DeepKind().program(target, step.problem, candidate.kernel)
        first, *others = inner.launches
        return replace(inner, steps=(replace(first, arguments=(step.a, step.b, *first.arguments[2:])), *others))

    def label(self, problem: Problem, candidate: Fold) -> str:
        whole = self.main_call(problem, candidate)
        then = f", then {DeepKind().label(whole, candidate.kernel)}" if candidate.kernel else ""
        return f"fold the batch into {whole.shape}{then}"


def _folded(problem: Problem) -> MatmulStep | None:
    if problem.batch == 1 or not can_rearrange(problem):
        return None
    a, b, d = problem.matrices
    op_a, op_b = problem.layout[0], problem.layout[1]
    whole = replace(problem, batch=1, api="lt", stride_a=None, stride_b=None, stride_c=None)
    if a.stride == 0 and problem.n * problem.batch <= MAX_SIZE:
        of_b, of_d = _side_by_side(b, op_b), _side_by_side(d, "N")
        if of_b and of_d and of_d[0] == "N":
            return MatmulStep(
                replace(whole, n=problem.n * problem.batch, layout=op_a + of_b[0], ldb=of_b[1], ldc=of_d[1])
            )
    # With a shared B it is the same for the transposed GEMM, whose columns are this one's rows.
    turned = {"N": "T", "T": "N"}
    can_turn = "C" not in problem.layout and problem.dtype == problem.dtype_b and problem.scaling == "none"
    if b.stride == 0 and can_turn and problem.m * problem.batch <= MAX_SIZE and not problem.has_bias:
        of_a, of_d, rows = _side_by_side(a, turned[op_a]), _side_by_side(d, "T"), problem.m * problem.batch
        if of_a and of_d and of_d[0] == "T":
            return MatmulStep(replace(whole, m=rows, layout=turned[of_a[0]] + op_b, lda=of_a[1], ldc=of_d[1]))
        if of_a and of_d:
            storage = {"lda": b.ld, "ldb": of_a[1], "ldc": of_d[1]}
            return MatmulStep(replace(whole, m=problem.n, n=rows, layout=turned[op_b] + of_a[0], **storage), a=B, b=A)  # type: ignore[arg-type]
    return None


def _side_by_side(matrix: Matrix, operation: str) -> tuple[str, int] | None:
    """Return the operation and leading dimension under which the whole batch's columns of op(X) are one matrix."""
    is_plain = operation == "N"
    rows, cols = (matrix.rows, matrix.cols) if is_plain else (matrix.cols, matrix.rows)
    down, across = (1, matrix.ld) if is_plain else (matrix.ld, 1)
    across = across if cols > 1 else matrix.stride
    if matrix.stride != cols * across or not 0 < across <= MAX_SIZE:
        return None
    if (down == 1 or rows == 1) and across >= rows and operation != "C":
        return "N", across
    if across == 1 and down >= cols * matrix.batch:
        return "T" if is_plain else operation, down
    return None
