"""From a search's noisy ranking to a pick that is verified, and proven on samples that did not choose it."""

from explorer.candidates.kinds import program_of
from explorer.candidates.screen import Screen
from explorer.model.device import TuningDevice
from explorer.model.measurements import OK, Answer
from explorer.model.problem import Problem
from explorer.model.trial import Candidate, Trial
from explorer.plans.values import Pick

FINALISTS, MOST_HEATS = 15, 3
LONG_US, LONG_FINALISTS = 500, 4  # the screen of so long a call is hardly noisy
CHOOSING_ROUNDS, PROVING_ROUNDS = 5, 15
WITHIN = 1.3  # of the leader's screening time; a slower one cannot win on noise


def finalists(screen: Screen, ranked: list[Candidate]) -> list[Candidate]:
    most = FINALISTS if not ranked or screen.times[ranked[0]] < LONG_US else LONG_FINALISTS
    return [each for each in ranked[:most] if screen.times[each] < WITHIN * screen.times[ranked[0]]]


def choose(screen: Screen, ranked: list[Candidate]) -> tuple[Pick | None, list[str]]:
    """The fastest of these that is right, and why each faster one was turned down.

    A wrong candidate can be far ahead because it skips work, so those behind it get their turn.
    """
    device, problem, cache = screen.device, screen.problem, screen.rules.cache
    rejected: list[str] = []
    for _ in range(MOST_HEATS):
        heat = finalists(screen, ranked)
        timings = device.race(problem, heat, cache, CHOOSING_ROUNDS) if heat else []
        order = [index for _, index in sorted((x.us, index) for index, x in enumerate(timings) if x.status == OK)]
        if timings and not order:
            rejected.append(
                f"a race of {len(heat)} candidates did not finish ({timings[0].status}: {timings[0].reason})"
            )
            order = list(range(len(heat)))  # one can take all down with it, so each is tried alone, as screened
        for index in order:
            proof = prove(device, problem, heat[index], cache)
            if isinstance(proof, Pick):
                return proof, rejected
            screen.noted(proof)
            rejected.append(f"{heat[index].text} was turned down ({proof.status}: {proof.reason})")
        ranked = ranked[len(heat) :]
    return None, rejected


def prove(device: TuningDevice, problem: Problem, candidate: Candidate, cache: str) -> Pick | Answer:
    """Verify it, and time it afresh in turns with the default call. Otherwise the answer that went wrong."""
    trial = Trial(problem, candidate)
    check = next(device.verify([trial]))
    if check.status != OK:
        return check
    default, ours = device.race(problem, [None, candidate], cache, PROVING_ROUNDS)
    inspected = next(device.inspect([trial]))
    for answer in (default, ours, inspected):
        if answer.status != OK:
            return answer
    samples, template = (
        (ours.samples_us, default.samples_us),
        program_of(device.environment.target, problem, candidate).template,
    )
    return Pick(candidate, inspected.signature, inspected.workspace, *samples, check.error, template)
