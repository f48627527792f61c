"""From a search's noisy ranking to a pick that is verified, and re-measured on samples that did not choose it."""

from explorer.candidates.kinds import program_of
from explorer.candidates.pruner import Pruner
from explorer.model.device import TuningDevice
from explorer.model.measurements import OK, Answer
from explorer.model.problem import Problem
from explorer.model.trial import Candidate, Trial
from explorer.plans.values import Pick

FINALISTS, MAX_ATTEMPTS = 15, 3
LONG_US, LONG_FINALISTS = 500, 4  # the rough time of so long a call is hardly noisy
CHOOSING_ROUNDS, REMEASURING_ROUNDS = 5, 15
SCRATCH_FOR_A_PERCENT = 64 << 20  # a finalist must be 1% faster for each so many bytes that it takes from the program
WITHIN = 1.3  # of the leader's rough time; a slower one cannot win on noise


def finalists(pruner: Pruner, ranked: list[Candidate]) -> list[Candidate]:
    most = FINALISTS if not ranked or pruner.times[ranked[0]] < LONG_US else LONG_FINALISTS
    return [each for each in ranked[:most] if pruner.times[each] < WITHIN * pruner.times[ranked[0]]]


def choose(pruner: Pruner, ranked: list[Candidate]) -> tuple[Pick | None, list[str]]:
    """Return the fastest of these that is right, and why each faster one was turned down.

    A wrong candidate can be far ahead because it skips work, so those behind it get their turn.
    """
    device, problem, cache = pruner.device, pruner.problem, pruner.rules.cache
    ranked, rejected = sorted(ranked, key=lambda x: pruner.times[x] * _price_of_memory(pruner, x)), list[str]()
    for _ in range(MAX_ATTEMPTS):
        rivals = finalists(pruner, ranked)
        timings = device.time_interleaved(problem, rivals, cache, CHOOSING_ROUNDS) if rivals else []
        ran = [index for index, x in enumerate(timings) if x.status == OK]
        order = sorted(ran, key=lambda index: timings[index].us * _price_of_memory(pruner, rivals[index]))
        if timings and not order:
            rejected.append(f"timing {len(rivals)} finalists failed ({timings[0].status}: {timings[0].reason})")
            order = list(range(len(rivals)))  # one can take all down with it, so each is tried alone, in their order
        for index in order:
            result = remeasure(device, problem, rivals[index], cache)
            if isinstance(result, Pick):
                return result, rejected
            pruner.noted(result)
            rejected.append(f"{rivals[index].text} was turned down ({result.status}: {result.reason})")
        ranked = ranked[len(rivals) :]
    return None, rejected


def _price_of_memory(pruner: Pruner, candidate: Candidate) -> float:
    return 1 + program_of(pruner.target, pruner.problem, candidate).scratch / SCRATCH_FOR_A_PERCENT / 100


def remeasure(device: TuningDevice, problem: Problem, candidate: Candidate, cache: str) -> Pick | Answer:
    """Verify it, and time it afresh in turns with the default call. Otherwise the answer that went wrong."""
    trial = Trial(problem, candidate)
    check = next(device.verify([trial]))
    if check.status != OK:
        return check
    default, ours = device.time_interleaved(problem, [None, candidate], cache, REMEASURING_ROUNDS)
    inspected = next(device.inspect([trial]))
    for answer in (default, ours, inspected):
        if answer.status != OK:
            return answer
    samples, template = (
        (ours.samples_us, default.samples_us),
        program_of(device.environment.target, problem, candidate).template,
    )
    return Pick(candidate, inspected.signature, inspected.workspace, *samples, check.error, template)
