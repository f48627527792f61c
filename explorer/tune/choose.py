"""From a search's noisy ranking to a pick that is verified, and proven on samples that did not choose it."""

from explorer.model.algo import Algo, Generated, Trial, Way
from explorer.model.device import TuningDevice
from explorer.model.measurements import OK, Answer
from explorer.model.problem import Problem
from explorer.plans.values import Pick

FINALISTS, MOST_HEATS = 15, 3
LONG_US, LONG_FINALISTS = 500, 4  # the screen of so long a call is hardly noisy
CHOOSING_ROUNDS, PROVING_ROUNDS = 5, 15
WITHIN = 1.3  # of the leader's screening time; a slower one cannot win on noise


def finalists(times: dict[Way, float], kind: type[Algo | Generated]) -> list[Algo | Generated]:
    ranked = sorted((way for way in times if isinstance(way, kind)), key=times.__getitem__)
    most = FINALISTS if not ranked or times[ranked[0]] < LONG_US else LONG_FINALISTS
    return [way for way in ranked[:most] if times[way] < WITHIN * times[ranked[0]]]


def choose(
    device: TuningDevice, problem: Problem, times: dict[Way, float], kind: type[Algo | Generated], cache: str
) -> tuple[Pick | None, list[str]]:
    """The fastest of its kind that is right, and why each faster one was turned down.

    A wrong candidate can be far ahead because it skips work, so those behind it get their turn.
    """
    rejected: list[str] = []
    times = dict(times)
    for _ in range(MOST_HEATS):
        ways = finalists(times, kind)
        timings = device.race(problem, ways, cache, CHOOSING_ROUNDS) if ways else []
        order = [index for _, index in sorted((x.us, index) for index, x in enumerate(timings) if x.status == OK)]
        if timings and not order:
            rejected.append(
                f"a race of {len(ways)} candidates did not finish ({timings[0].status}: {timings[0].reason})"
            )
            order = list(range(len(ways)))  # one can take all down with it, so each is tried alone, as screened
        for index in order:
            proof = prove(device, problem, ways[index], cache)
            if isinstance(proof, Pick):
                return proof, rejected
            rejected.append(f"{ways[index].text} was turned down ({proof.status}: {proof.reason})")
        times = {way: us for way, us in times.items() if way not in ways}
    return None, rejected


def prove(device: TuningDevice, problem: Problem, way: Algo | Generated, cache: str) -> Pick | Answer:
    """Verify it, and time it afresh in turns with the default call. Otherwise the answer that went wrong."""
    trial = Trial(problem, way)
    check = next(device.verify([trial]))
    if check.status != OK:
        return check
    default, ours = device.race(problem, [None, way], cache, PROVING_ROUNDS)
    inspected = next(device.inspect([trial]))
    for answer in (default, ours, inspected):
        if answer.status != OK:
            return answer
    return Pick(way, inspected.signature, inspected.workspace, ours.samples_us, default.samples_us, check.error)
