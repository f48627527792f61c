"""A plan made ready for the runtime: its kernels compiled, and none among them that has not been verified."""

from typing import NamedTuple

from explorer.candidates.kinds import fault_in
from explorer.gpu.driver import has_driver
from explorer.gpu.worker.live import LiveDevice
from explorer.model.errors import ExplorerError
from explorer.model.measurements import OK
from explorer.model.steps import KernelSource
from explorer.native.encoding import encode, kernels_of
from explorer.plans.guards import Served, served_by, trials_to_test
from explorer.plans.staleness import holds_on, remember_verified
from explorer.plans.values import StoredPlan


class Loadable(NamedTuple):
    serialized: bytes
    served: list[Served]  # as the runtime numbers them
    notes: list[str]  # on what was left out


def loadable(plan: StoredPlan, *, is_measured: bool = False, also: KernelSource | None = None) -> Loadable:
    """Serialize the plan. It `also` holds that kernel, which no pick launches."""
    served, notes = list(served_by(plan)), []
    faults = [fault_in(x.problem, x.pick.candidate, plan.environment) for x in plan.entries if x.pick]
    if faults := list(filter(None, faults)):
        notes.append(f"{_picks(len(faults))} not used, since in this cuBLAS {faults[0]}")
    images, why = _images(plan, [*kernels_of(each.guarded for each in served), *filter(None, [also])])
    compiled = [x for x in served if all(step.kernel.name in images for step in x.guarded.program.launches)]
    if len(compiled) < len(served):
        notes.append(f"{_picks(len(served) - len(compiled))} not used, since {why}")
    served, more = verified(plan, compiled)
    words = encode(
        [each.guarded for each in served],
        plan.environment,
        images,
        is_measured=is_measured,
        also=[also.name] if also else [],
    )
    return Loadable(words.tobytes(), served, notes + more)


def verified(plan: StoredPlan, served: list[Served]) -> tuple[list[Served], list[str]]:
    """Keep the picks whose code has passed the verifier, at tuning or now, and give a note on the others."""
    unverified, why = _unverified(plan, [each for each in served if each.is_unverified(plan)])
    left_out = set(map(id, unverified))
    note = f"{_picks(len(unverified))} not used: this release generates other code, and {why}"
    return [each for each in served if id(each) not in left_out], [note] if unverified else []


def _images(plan: StoredPlan, kernels: list[KernelSource]) -> tuple[dict[str, bytes], str]:
    """Compile the picks' kernels for the plan's GPU. Return the cubins, and why one may be missing."""
    if not kernels:
        return {}, ""
    try:
        from explorer.gpu.compiler import compile_all  # needs the CUDA packages, which a plan of algos does not

        return compile_all(kernels, plan.environment.target), "NVRTC does not compile their kernels"
    except (ImportError, RuntimeError) as error:
        return {}, f"generated kernels need the cu12 or cu13 extra ({str(error).partition(chr(10))[0]})"


def _unverified(plan: StoredPlan, unverified_picks: list[Served]) -> tuple[list[Served], str]:
    """Return the picks that fail verification now, and why. A worker runs them, since a kernel may crash."""
    if not unverified_picks or not has_driver():
        return unverified_picks, "there is no GPU to verify it on"
    try:
        with LiveDevice() as device:
            complaints = [(each, _complaint(device, plan, each)) for each in unverified_picks]
    except ExplorerError as error:
        return unverified_picks, f"it could not be verified ({error})"
    failed = [(each, complaint) for each, complaint in complaints if complaint]
    return [each for each, _ in failed], failed[0][1] if failed else ""


def _complaint(device: LiveDevice, plan: StoredPlan, served: Served) -> str:
    entry, pick = served.entry, served.pick
    assert pick
    if not holds_on(device.environment, plan, entry, pick):
        return "the plan was tuned elsewhere"
    if not served.is_unverified(plan):  # another guard of its range has come first
        return ""
    for check in device.verify(trials_to_test(plan.environment.target, entry, pick)):
        if check.status != OK:
            return f"it did not pass the verifier ({check.status}: {check.reason})"
    remember_verified(plan, entry, pick)
    return ""


def _picks(count: int) -> str:
    return "1 pick is" if count == 1 else f"{count:,} picks are"
