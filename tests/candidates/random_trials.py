"""Seeded problems of awkward sizes and storage, each with settings of one kind that fit it."""

import random
from contextlib import suppress
from dataclasses import replace
from itertools import groupby, product, starmap

from explorer.candidates.columns.kind import Columns
from explorer.candidates.groups.batch import Batch
from explorer.candidates.groups.loop import Loop
from explorer.candidates.kinds import MisfitError, kind_named, program_of
from explorer.candidates.recipes.fold import Fold
from explorer.candidates.recipes.halves import Halves
from explorer.candidates.recipes.pad import Pad
from explorer.candidates.recipes.split import Parts, Rim
from explorer.candidates.recipes.stagger import Stagger
from explorer.candidates.tiled.kinds import Deep
from explorer.model.algo import Algo
from explorer.model.problem import Problem
from explorer.model.trial import Trial
from tests.fakes.worker import TARGET

PIPELINED = ("emulated", "unaligned")
GENERATED = ("tall", "outer", "shallow", "deep", "medium", "columns", *PIPELINED)
RECIPES = ("pad", "stagger", "halves", "fold", "rim", "parts")
SM_COUNT = 132
# Each with whether its unfused product is wide.
GRADIENTS = [
    (Problem(768, 3072, 8192, dtype="bf16", layout="NT", epilogue="bgradb", beta=1), False),
    (Problem(35, 16, 100, dtype="f16", layout="NT", epilogue="bgrada", lda=37, bias_dtype="f32"), False),
    (Problem(300, 12, 1000, dtype="f64", epilogue="bgrada"), False),
    (Problem(64, 33, 100, 3, "bf16", epilogue="dgelu", ldc=72, alpha=2, beta=1), True),
    (Problem(64, 33, 100, epilogue="dgelu"), False),
]


def can_run(problem, candidate):
    with suppress(MisfitError):
        return bool(program_of(TARGET, problem, candidate))
    return False


def random_trials(kind, count, seed, epilogues=True):
    rng, found = random.Random(f"{kind} {seed}"), []
    while len(found) < count:
        problem = _problem(rng, kind, epilogues)
        settings = list(_settings(rng, kind, problem))
        rng.shuffle(settings)
        if fitting := next((each for each in settings if can_run(problem, each)), None):
            found.append(Trial(problem, fitting))
    return found


def random_groups(count, seed, dtypes=("f16", "bf16")):
    """Half with a loop, and half with a padded batch."""
    rng, found = random.Random(f"groups {seed}"), []
    while len(found) < count:
        members = [rng.choice([0, 1, 7, 7, rng.randint(2, 300)]) for _ in range(rng.randint(1, 9))]
        m, k, layout = 8 * rng.randint(1, 20), 8 * rng.randint(1, 20), rng.choice(["NN", "TN"])
        leading = {"lda": m if layout == "NN" else k, "ldb": k, "ldc": m}
        fields = {name: ld + rng.choice([0, 0, 8]) for name, ld in leading.items()}
        fields |= {
            "alpha": rng.choice([1, -2]),
            "beta": rng.choice([0, 1, -0.5]),
            "groups": "+".join(map(str, members)),
        }
        if any(members):
            loop = Loop(tuple(Algo(0) for n, _ in groupby(members) if n))
            problem = Problem(m, sum(members), k, 1, rng.choice(dtypes), layout, **fields)
            found.append(Trial(problem, Batch() if len(found) % 2 else loop))
    return found


def _sizes(rng, kind):
    def side(most):
        return rng.choice([1, rng.randint(2, 9), rng.randint(2, most), rng.randint(2, most), min(most, 32)])

    if kind in PIPELINED:
        return side(700), side(700), side(900), rng.choice([1, 1, 3, rng.randint(1, 60)])
    if kind == "outer":
        return rng.choice([side(900), 8 * side(200)]), side(900), side(24), rng.choice([1, 1, 5])
    if kind == "shallow":
        return side(900), side(900), side(128), rng.choice([1, 1, 5])
    if kind == "tall" and rng.random() < 0.5:
        long = rng.randint(64, 2000)
        return *rng.choice([(long, side(40)), (side(40), long)]), side(40), 8192 // long + rng.randint(1, 9)
    if kind == "tall":
        long = rng.randint(8192, 12_000)
        return *rng.choice([(long, side(70)), (side(70), long)]), side(70), rng.choice([1, 1, 1, 2])
    if kind == "deep":
        m = side(70)
        return m, rng.choice([m, side(70), side(300)]), rng.randint(2048, 50_000), rng.choice([1, 1, 1, 3])
    if kind == "medium":
        return side(130), side(130), side(rng.choice([130, 1000])), rng.randint(32, 70)
    if kind == "columns":
        return side(300), side(40), 8 * side(600), rng.choice([1, 1, 3])
    if kind == "parts":
        return side(70), side(70), rng.randint(128, 5000), 1
    if kind == "fold":
        return side(70), side(70), side(70), rng.randint(2, 20)
    return side(400), side(400), side(200), rng.choice([1, 1, 3])


def _problem(rng, kind, epilogues):
    sizes, dtype = _sizes(rng, kind), rng.choice(["f32", "f64", "c64", "c128", "f16", "bf16", "bf16"])
    dtype = rng.choice(kind_named(kind).dtypes) if kind in PIPELINED else dtype
    if kind in PIPELINED and rng.random() < 0.4:
        unit = rng.choice([2, 4, 8])
        sizes = (*(size + -size % unit for size in sizes[:3]), sizes[3])
    fields = {"dtype": dtype, "layout": rng.choice("NNTC") + rng.choice("NNTC")}
    fields |= {"alpha": rng.choice([1, 1, -2, 0.3]), "beta": rng.choice([0, 0, 1, -0.5])}
    if dtype in ("f16", "bf16") and rng.random() < 0.15:
        fields["out_dtype"] = "f32"
    if epilogues and dtype[0] != "c" and "out_dtype" not in fields and rng.random() < 0.3:
        fields |= {"api": "lt", "epilogue": rng.choice(["bias", "bias", "relu", "gelu-bias"])}
    elif kind in ("medium", *PIPELINED) and rng.random() < 0.2:
        fields["api"] = "pointer-array"
    problem, spare = Problem(*sizes, **fields), [0, 0, 8] if kind in ("columns", "fold") else [0, 0, 0, 1, 3, 8]
    for letter, matrix in zip("abc", problem.matrices, strict=True):
        ld = matrix.ld + rng.choice(spare)
        is_shared = letter != "c" and rng.random() < (0.5 if kind == "fold" else 0.1)
        fields |= {f"ld{letter}": ld, f"stride_{letter}": 0 if is_shared else ld * matrix.cols + rng.choice(spare)}
    if problem.api != "pointer-array":
        fields["align"] = max(rng.choice([2, 4, 8, 16, 256, 256]), problem.matrices[2].dtype.size)
    return replace(problem, **fields)


def _pipelined(rng, kind):
    """Far more varied than a search is: any width, few stages, and more splits than k has chunks."""
    return kind_named(kind).settings(
        x=rng.choice("AB"),
        consumers=rng.choice([1, 2, 2, 3, 4]),
        columns=8 * rng.randint(1, 32),
        stages=rng.randint(2, 5),
        splits=rng.choice([1, 1, 1, 2, 7]),
        packs=rng.random() < 0.3,
        stages_output=rng.random() < 0.4,
        uses_wgmma=kind == "emulated" or rng.random() < 0.75,
    )


def _settings(rng, kind, problem):
    if kind in PIPELINED:
        return [_pipelined(rng, kind) for _ in range(8)]
    if kind == "columns":
        return list(starmap(Columns, product((1, 3, 8, 16), (32, 96, 512), (False, True), (3, 8, 16))))
    if kind in ("outer", "shallow"):
        return kind_named(kind).choices(problem)
    if kind in GENERATED:
        return kind_named(kind).choices(problem, SM_COUNT)
    return {
        "pad": [Pad(grown) for grown in ("", "m", "n", "k", "mk", "mnk")],
        "stagger": [Stagger()],
        "halves": [Halves()],
        "fold": [Fold(), Fold(Deep((1, 2, 8), (1, 1, 2), True, 2, 1)), Fold(Deep((2, 1, 8), (2, 1, 8), False, 3, 2))],
        "rim": [Rim("m"), Rim("n")],
        "parts": [Parts(depth) for depth in (64, 192, 1024)],
    }[kind]
