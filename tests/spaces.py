"""A device that answers a search from a recorded space of algos."""

import re
from dataclasses import replace

import pandas as pd

from explorer import Problem, decode_kernel
from explorer.model.algo import Algo, Family
from explorer.model.measurements import Offer, Several, Timing
from tests.fakes.worker import FAKE
from tests.outside import SAMPLES

FOLDER = SAMPLES / "spaces"
FIELDS = ["id", "tile", "splitk", "red", "swz", "custom", "stages", "inner", "cluster"]


class RecordedSpace:
    """Screening gets the noisy `screen_us` alone. The rows are shuffled, since the files are sorted by time."""

    environment = replace(FAKE, cublaslt_version="13.1.0")

    def __init__(self, path, seed=0):
        dtype, layout, m, n, k, batch = re.match(r"(\w+)_(\w\w)_(\d+)x(\d+)x(\d+)_b(\d+)", path.name).groups()
        self.problem = Problem(int(m), int(n), int(k), int(batch), dtype, layout)
        table = pd.read_csv(path).sample(frac=1, random_state=seed)
        table["algo"] = [Algo(*row) for row in table[FIELDS].to_numpy().tolist()]
        self._table = table
        self._rough = dict(zip(table["algo"], table["screen_us"], strict=True))
        self.retimed = table.dropna(subset="retimed_us").groupby("algo", sort=False)["retimed_us"].min().to_dict()
        self.suggested = tuple(table.dropna(subset="heuristic_rank").sort_values("heuristic_rank")["algo"])
        self.screened = 0

    def offer(self, problem):
        return Offer(
            tuple(self._family(int(number), rows) for number, rows in self._table.groupby("id")), self.suggested
        )

    def _family(self, number, rows):
        tiles = rows.drop_duplicates("tile")
        return Family(
            number,
            tuple((tile, decode_kernel(name).tile) for tile, name in zip(tiles["tile"], tiles["kernel"], strict=True)),
            tuple(rows["stages"].unique().tolist()),
            int(rows["custom"].max()) + 1,
            int(rows["swz"].max()) + 1,
            bool(rows["splitk"].max() > 1),
            reductions=7,
        )

    def accepts(self, problem, algos):
        return Several(tuple(algo for algo in algos if algo in self._rough))

    def time_roughly(self, trials, cache, default_us, leader_us):
        self.screened += len(trials)
        return (Timing((self._rough[x.candidate] * x.problem.batch / self.problem.batch,)) for x in trials)
