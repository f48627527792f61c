"""Seeded calls on and beside some problems, with operands whose products are exact."""

import random
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import as_strided

from explorer import InputError, Problem

PROBLEMS = [
    Problem(5, 5, 5, 40),
    Problem(6, 6, 6, 30, beta=1),
    Problem(7, 3, 9, 20, dtype="f64", layout="NT", stride_a=0),
    Problem(3, 4, 2, 50, dtype="c64", layout="TN", ldc=4),
    Problem(24, 8, 32, dtype="f16", layout="TN"),
    Problem(24, 8, 32, dtype="f16", layout="TN", beta=1),
    Problem(24, 8, 32, dtype="f16", layout="TN", align=4),
    Problem(16, 12, 20, layout="TT", lda=24),
]


def calls(problems, count, seed=0):
    rng, found = random.Random(seed), []
    while len(found) < count:
        problem = replace(rng.choice(problems), alpha=rng.choice([1, 1, -2, 0.5]))
        problem = replace(problem, beta=problem.beta and rng.choice([1, -0.5]))
        a, b, c = problem.matrices
        changes = [
            *({name: getattr(problem, name) + rng.choice([-1, 1])} for name in "mnk"),
            {"batch": rng.choice([1, 2, problem.batch + 1, 3 * problem.batch])},
            *({f"ld{letter}": x.ld + rng.choice([1, 8])} for letter, x in zip("abc", (a, b, c), strict=True)),
            *({"stride_a": rng.choice([0, None])}, {"stride_b": b.stride + 4}, {"stride_c": c.stride + 8}),
            *({"layout": rng.choice(["NN", "NT", "TN", "TT"])}, {"beta": int(not problem.beta)}),
            *({"align": rng.choice([4, 8, 16])}, {"dtype": "f64", "dtype_b": "", "out_dtype": "", "compute": ""}),
        ]
        try:
            found.append(replace(problem, **rng.choice([{}] * 7 + changes)))
        except InputError:
            continue
    return found


class Operands:
    """`place(values, offset)` puts an array so many elements past an aligned address."""

    def __init__(self, problem, place):
        self.problem, rng = problem, np.random.default_rng(0)
        self._host = []
        for matrix in problem.matrices:
            parts = rng.integers(-2, 3, (2, matrix.extent // matrix.dtype.size))
            self._host.append(
                (parts[0] + (1j * parts[1] if matrix.dtype.is_complex else 0)).astype(matrix.dtype.aliases[0])
            )
        self.flat = [place(x, problem.align % 16 // x.itemsize) for x in self._host]

    def views(self, strided, flat=None):
        """op(A), op(B) and C transposed, which is how a row-major framework sees them."""
        found = []
        for x, matrix, operation in zip(
            flat or self.flat, self.problem.matrices, f"{self.problem.layout}N", strict=True
        ):
            shape, steps = [matrix.cols, matrix.rows], [matrix.ld, 1]
            order = 1 if operation == "N" else -1
            found.append(strided(x, (self.problem.batch, *shape[::order]), (matrix.stride, *steps[::order])))
        return found

    def is_right(self, result):
        """Whether this flat array is the product, with all between its elements as it was."""
        wanted = self._host[2].copy()
        a, b, c = self.views(
            lambda x, shape, steps: as_strided(x, shape, [s * x.itemsize for s in steps]), [*self._host[:2], wanted]
        )
        c[...] = self.problem.alpha * (b @ a) + self.problem.beta * c
        return np.array_equal(result, wanted)
