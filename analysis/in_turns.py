"""An unchanged PyTorch script, in turns without a plan and inside plan.torch(), in one process.

python -m analysis.in_turns PLAN.json ROUNDS SCRIPT [ARGUMENT...]

The script must end by printing one line of JSON with its own timings. The result has the median of each.
"""

import io
import json
import runpy
import statistics
import sys
from contextlib import AbstractContextManager, nullcontext, redirect_stdout

import torch
from torch._dynamo.utils import counters

import explorer


def figures(block: AbstractContextManager[object]) -> dict[str, float]:
    before = counters["stats"]["unique_graphs"]
    torch.compiler.reset()
    with block, redirect_stdout(io.StringIO()) as printed:
        runpy.run_path(sys.argv[0], run_name="__main__")
    return json.loads(printed.getvalue().splitlines()[-1]) | {
        "graphs_compiled": counters["stats"]["unique_graphs"] - before
    }


plan, rounds = explorer.load_plan(sys.argv[1]), int(sys.argv[2])
del sys.argv[:3]
samples: dict[str, list[dict[str, float]]] = {"without": [], "with": []}
for turn in range(2 * rounds + 1):  # it begins and ends without the plan
    samples["with" if turn % 2 else "without"].append(figures(plan.torch() if turn % 2 else nullcontext()))
medians = {side: {name: statistics.median(x[name] for x in each) for name in each[0]} for side, each in samples.items()}
print(json.dumps({"environment": str(plan.environment), "calls": plan.stats()[:2], **medians, "samples": samples}))
