"""Launches algo 66 under the condition of its published split-K fault, which the tuner never does, and verifies it."""

from collections import Counter

from analysis import rivals
from explorer import Problem
from explorer.candidates.algos.faults import known_fault
from explorer.gpu.worker.live import LiveDevice
from explorer.model.algo import Algo
from explorer.model.trial import Trial

rows = []
with LiveDevice() as device:
    # k is a multiple of 8, as algo 66 needs. In the last two the condition does not hold.
    for k, splits in ((1032, 16), (1544, 12), (4104, 32), (1032, 8), (1096, 16)):
        problem = Problem(128, 64, k, dtype="bf16", layout="TN")
        algos = [Algo(66, tile, splits, 2, 0, custom, 35, 0, 2) for tile in (10, 15, 18) for custom in range(4)]
        algos = device.accepts(problem, algos).values
        checks = list(device.verify([Trial(problem, algo) for algo in algos]))
        rows.append(
            {
                "k": k,
                "splits": splits,
                "avoided_by_the_tuner": bool(known_fault(problem, Algo(66, splitk=splits), device.environment)),
                "verdicts": Counter(check.status for check in checks),
                "example": next((check.reason for check in checks if check.reason), ""),
            }
        )
rivals.report("split_k_fault", {"environment": str(device.environment), "problems": rows})
