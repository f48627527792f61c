from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import explorer
from explorer import Problem
from explorer.candidates.kinds import program_of
from explorer.candidates.pipelined.kinds import Emulated
from explorer.candidates.small.settings import first_settings
from explorer.model.measurements import SIGNATURE_JOIN
from explorer.model.rules import Rules
from explorer.model.span import Span
from explorer.model.trial import Trial
from explorer.plans.file import write_plan
from explorer.plans.guards import served_by
from explorer.plans.values import FASTER, Entry, Pick, StoredPlan
from tests import cxx
from tests.export import header, near
from tests.fakes import arrays

pytestmark = pytest.mark.gpu

SOURCES = {
    "linear": "algo",
    "small": "generated",
    "in_range": "generated",
    "out_of_range": "heuristic",
    "misaligned": "heuristic",
}


@pytest.fixture(scope="module")
def stored(device):
    """The heuristic's last algo, so that falling back to its first would show."""

    def entry(problem, way, **more):
        (found,) = device.inspect([Trial(problem, way)])
        pick = Pick(
            way,
            found.signature,
            found.workspace,
            (1,),
            (2,),
            template=program_of(device.environment.target, problem, way).template,
        )
        return Entry(problem, verdict=FASTER, best=pick, **more)

    linear = entry(header.LINEAR, device.offer(header.LINEAR).suggested[-1])
    return StoredPlan(
        device.environment, Rules(), (linear, entry(header.SMALL, header.SMALL_KERNEL, span=Span("batch", 1000, 10**6)))
    )


def use(plan, folder):
    """What the program printed, by key. It is linked to the very library that the plan was made with."""
    write_plan(plan, folder / "plan.json")
    explorer.export_plan(folder / "plan.json", "cpp", folder / "plan.hpp")
    libraries = Path(plan.environment.cublaslt_file.split(", ")[0]).parent
    printed = defaultdict(list)
    for line in cxx.run(header.build_use_plan(folder, "native", libraries)).splitlines():
        key, _, value = line.partition("\t")
        printed[key].append(value)
    return printed


def test_the_header_launches_the_planned_kernels_and_they_are_right(stored, tmp_path, capsys):
    printed = use(stored, tmp_path)
    with capsys.disabled():
        print(
            f"\n5x5x5 at batch 100000: {printed['pick.us'][0]} µs by the header, {printed['default.us'][0]} by default"
        )
    for label, source in SOURCES.items():
        assert [printed[f"{label}.{key}"] for key in ("stale", "source", "wrong")] == [["no"], [source], ["0"]], label
    for label, entry in zip(("linear", "small"), stored.entries, strict=True):
        launched = {explorer.decode_kernel(name).name for name in printed[f"{label}.kernel"]}
        assert launched == set(entry.pick.kernel.split(SIGNATURE_JOIN))


def test_on_another_library_the_header_says_so_and_keeps_only_its_kernels(stored, tmp_path):
    printed = use(replace(stored, environment=replace(stored.environment, cublaslt_version="1.2.3")), tmp_path)
    for label, source in (SOURCES | {"linear": "heuristic"}).items():
        got = [printed[f"{label}.{key}"] for key in ("stale", "source", "wrong")]
        assert got == [["cuBLASLt version"], [source], ["0"]], label


FP8 = Problem(32, 16, 64, dtype="e4m3", out_dtype="f32", layout="TN")
ARRAYS = Problem(4, 4, 4, 3, api="pointer-array")
FURTHER = [Problem(8, 8, 8, 9, "c64", "CN", beta=1), FP8, ARRAYS]


@pytest.fixture(scope="module")
def wide(device, tmp_path_factory):
    """Batches get a generated kernel, and the rest the heuristic's last algo. Entries are named by their numbers."""
    entries = []
    for number, problem in enumerate([*near.PROBLEMS, *FURTHER]):
        if problem.batch > 1:
            entries.append(arrays.entry(problem, first_settings(problem)[0], (2, 100), name=str(number)))
        else:
            entries.append(arrays.entry(problem, device.offer(problem).suggested[-1], name=str(number)))
    stored = arrays.stored_of(*entries, environment=device.environment)
    return stored, header.Shim(stored, tmp_path_factory.mktemp("shim"))


def on_gpu(values, offset=0):
    import torch

    return torch.from_numpy(np.concatenate([values[:1]] * offset + [values])).cuda()[offset:]


@pytest.mark.parametrize("apart", [False, True])
@pytest.mark.parametrize(
    ("alpha", "beta", "on_device"), [(0.1, 1, False), (-1, 0.25, False), (2, 0.5, True), (2, 0, True)]
)
@pytest.mark.parametrize("problem", [near.PROBLEMS[1], near.PROBLEMS[5], FURTHER[0]], ids=lambda x: x.dtype)
def test_one_header_serves_any_alpha_and_beta_through_the_pick(wide, problem, alpha, beta, on_device, apart):
    scalars = np.array([alpha, beta], problem.scale_type.aliases[0])
    scalars *= 1 + 2j if problem.dtype == "c64" else 1
    operands, there = near.Operands(problem, on_gpu), on_gpu(scalars)
    a, b, c = operands.views(lambda x, shape, steps: x.as_strided(shape, steps))
    wanted = (
        scalars[0].item() * (b.cdouble() @ (a.conj() if "C" in problem.layout else a).cdouble()) + scalars[1].item() * c
    )
    d = c.clone().fill_(np.nan) if apart else c
    options = {"scalars": there.data_ptr() if on_device else scalars.ctypes.data, "on_device": on_device}
    number = wide[1].run(
        problem, a.data_ptr(), b.data_ptr(), d.data_ptr(), c_in=c.data_ptr() if apart else 0, **options
    )
    assert wide[0].entries[number].problem == problem
    assert (d - wanted).abs().max() <= (1e-3 if problem.dtype == "f16" else 1e-6) * wanted.abs().max()


def test_the_header_applies_fp8_scales_and_arrays_of_pointers(wide):
    import torch

    a, b = (torch.randint(-2, 3, (rows, 64), device="cuda").to(torch.float8_e4m3fn) for rows in (32, 16))
    d, scales = torch.empty(16, 32, device="cuda"), [torch.tensor([x], device="cuda") for x in (0.5, 3.0)]
    assert wide[1].run(FP8, a.data_ptr(), b.data_ptr(), d.data_ptr(), scales=[x.data_ptr() for x in scales]) is not None
    assert torch.equal(d, 1.5 * b.float() @ a.float().T)
    x, y, z = torch.randint(-3, 4, (3, 3, 4, 4), device="cuda").float()
    tables = [torch.tensor([each[i].data_ptr() for i in (2, 0, 1)], device="cuda") for each in (x, y, z)]
    assert wide[1].run(ARRAYS, *(table.data_ptr() for table in tables)) is not None
    assert torch.equal(z, y @ x)


@pytest.mark.usefixtures("torch")
def test_for_1000_calls_near_a_plans_problems_python_and_the_header_choose_alike_and_are_right(wide, capsys):
    stored, shim = wide
    plan, names, served = explorer.Plan(stored, Path("plan.json")), [x.entry.name for x in served_by(stored)], 0

    def by_python(problem, operands):
        """Through matmul where that can express the call, and else through PyTorch's own call in a block."""
        a, b, out = operands.views(lambda x, shape, steps: x.as_strided(shape, steps))
        if (problem.alpha, problem.beta) == (1, 0):
            fresh = explorer.Plan(stored, plan.path)
            fresh._engine._runtime = plan._engine.checked()
            fresh.matmul(b, a, out)
            return [x.route.pick for x in fresh._dispatcher._known.values() if fresh.stats().used]
        with plan.torch():
            before = plan._engine.session.rows()
            out.baddbmm_(b, a, alpha=problem.alpha, beta=problem.beta)
        return [row.pick for row in plan._engine.session.rows() if row.served and row not in before]

    for problem in near.calls(near.PROBLEMS, 1000):
        ours, theirs = near.Operands(problem, on_gpu), near.Operands(problem, on_gpu)
        number = shim.run(problem, *(x.data_ptr() for x in theirs.flat))
        assert [int(names[x]) for x in by_python(problem, ours)] == ([] if number is None else [number]), problem
        assert [each.is_right(each.flat[2].cpu().numpy()) for each in (ours, theirs)] == [True, True], problem
        served += number is not None
    with capsys.disabled():
        print(f"\n{served} of 1000 calls were served")
    assert 200 < served < 800


@pytest.mark.parametrize(("architecture", "pick"), [("sm_90a", 0), ("sm_90", None)])
def test_a_wgmma_pick_is_used_only_where_the_header_is_compiled_for_it(torch, device, tmp_path, architecture, pick):
    if device.environment.target.architecture != 90:
        pytest.skip("needs Hopper")
    problem = Problem(300, 200, 100)
    entry = arrays.entry(problem, Emulated("B", 2, 160, 3, packs=True), name="0")
    shim = header.Shim(arrays.stored_of(entry, environment=device.environment), tmp_path, architecture=architecture)
    a, b, d = (torch.randint(-99, 99, shape, device="cuda").float() for shape in ((100, 300), (200, 100), (200, 300)))
    assert shim.run(problem, a.data_ptr(), b.data_ptr(), d.data_ptr()) == pick
    assert torch.equal(d, b @ a)
