"""Seeded random problems across types, layouts and calls."""

import random

from explorer import Problem

TYPES = [
    {"dtype": "f32"},
    {"dtype": "f32", "compute": "tf32"},
    {"dtype": "f32", "compute": "fast-bf16"},
    {"dtype": "f32", "compute": "fast-f16"},
    {"dtype": "f64"},
    {"dtype": "f16"},
    {"dtype": "f16", "compute": "f16"},
    {"dtype": "f16", "out_dtype": "f32"},
    {"dtype": "bf16"},
    {"dtype": "bf16", "out_dtype": "f32"},
    {"dtype": "c64"},
    {"dtype": "c128"},
    {"dtype": "e4m3"},
    {"dtype": "e4m3", "dtype_b": "e5m2", "out_dtype": "f16", "fast_accum": True},
    {"dtype": "i8"},
]


def random_problems(count, seed):
    rng = random.Random(seed)
    return [_problem(rng) for _ in range(count)]


def _problem(rng):
    fields = dict(rng.choice(TYPES))
    narrow = fields["dtype"] in ("e4m3", "i8")  # their fast kernels take TN and aligned sizes only
    unit = 16 if narrow else rng.choice([1, 1, 8])
    m, n, k = (unit * round(2 ** rng.uniform(0, 9 if unit == 1 else 6)) for _ in range(3))
    api = "lt" if fields["dtype"] == "e4m3" else rng.choice(["strided", "pointer-array", "lt", "gemm"])
    batch = 1 if api == "gemm" else round(2 ** rng.uniform(0, 6 if max(m, n, k) > 32 else 15))
    letters = "NTC" if fields["dtype"].startswith("c") else "NT"
    fields |= {"api": api, "layout": "TN" if narrow else rng.choice(letters) + rng.choice(letters)}
    if not narrow:
        fields |= {"alpha": rng.choice([1, 1, -2, 0.3]), "beta": rng.choice([0, 0, 1, 0.5])}
        fields |= rng.choice([{}, {}, {}, {"ldc": m + 8}, {"stride_a": 0}, {"stride_b": 0}, {"align": 16}])
        fields |= rng.choice([{}, {}, {}, {"workspace": 0}, {"sm_count": 16}])
    if api == "lt" and fields["dtype"] in ("f32", "f16", "bf16") and "out_dtype" not in fields:
        fields["epilogue"] = rng.choice(["none", "none", "bias", "relu", "gelu-bias"])
    return Problem(m, n, k, batch, **fields)
