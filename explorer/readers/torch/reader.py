"""A PyTorch profiler trace, as export_chrome_trace and the TensorBoard handler write it."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from explorer.model.kernels import Kernel, decode_kernel
from explorer.model.measurements import signature
from explorer.model.workload import Kernels, ReadOptions, Shapes, Use, merged
from explorer.readers.source import Source
from explorer.readers.torch.events import Events, Interval, innermost, leaves, read_events
from explorer.readers.torch.ops import CONVERTERS, LT_WORKSPACE, Op, Unconverted
from explorer.readers.totals import Totals

_MARKS = re.compile(r'"traceEvents"|"deviceProperties"|"schemaVersion"\s*:\s*\d|"ph"\s*:\s*"[A-Za-z]"')
_RECORD_SHAPES = "record it with torch.profiler.profile(record_shapes=True), or use explorer record"
_RECORD_KERNELS = "record it with torch.profiler.profile(activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA])"
_NO_LAUNCHES = "No operator has a recorded launch, so all are taken to have run on the GPU, and f32 without TF32."
_TF32 = "TF32 is told from the kernel that ran: a call that was allowed it, but got a plain kernel, is listed as f32."
_WORKSPACE = (
    f"Traces lack the workspace of direct cuBLASLt calls, so {LT_WORKSPACE >> 20} MiB is assumed. Some releases of "
    "PyTorch give more: explorer record sees it, and --workspace sets it."
)


def recognises(source: Source) -> bool:
    return source.head_text.lstrip().startswith(("{", "[")) and bool(_MARKS.search(source.head_text))


def read_kernels(source: Source) -> Kernels:
    events = read_events(source)
    if not events.kernels:
        raise source.error(f"the trace holds no kernel: {_RECORD_KERNELS}")
    ranges = innermost(events.annotations, events.launches.values())
    sums, unplaced = Totals(), 0
    for kernel in events.kernels:
        launch = events.launches.get(kernel.correlation)
        unplaced += launch is None
        sums.add(ranges[launch].name if launch in ranges else "", kernel.name, kernel.us, grid=kernel.grid)
    notes = [f"Kernels under no range because the trace lacks their launch call: {unplaced:,}."] if unplaced else []
    return Kernels(sums.totals, notes + list(_hidden_graphs(events)))


def read_shapes(source: Source, options: ReadOptions) -> Shapes:
    events = read_events(source)
    calls = sorted(leaves(op for op in events.ops if op.name != "aten::linear"), key=lambda op: op.start)
    if any(_name(op) in CONVERTERS for op in calls) and not any(op.args.get("input dims") for op in calls):
        raise source.error(f"the trace has GEMM calls ({len(calls):,}) but not their shapes: {_RECORD_SHAPES}")
    launched, outside = _kernels_by_op(events, calls)
    shapes = _convert(events, calls, launched)
    if outside:
        shapes.notes.append(
            "cuBLAS launches under no GEMM operator (queued before profiling began, or from graphs, extensions or "
            f"convolutions), whose shapes the trace lacks: {outside:,}. explorer record sees their calls."
        )
    if not shapes.uses:
        why = " ".join(shapes.notes) if calls or outside else f"If the program has some, {_RECORD_SHAPES}."
        raise source.error(f"the trace holds no GEMM that explorer can read. {why}")
    return shapes


def _name(op: Interval) -> str:
    return op.name.removeprefix("aten::")


def _kernels_by_op(events: Events, calls: list[Interval]) -> tuple[dict[Interval, list[Kernel]], int]:
    """Return the kernels of each op that launched anything, and how many of cuBLAS's belong to none."""
    owners = innermost(calls, events.launches.values())
    launched: dict[Interval, list[Kernel]] = defaultdict(list, {op: [] for op in owners.values()})
    outside = 0
    for ran in events.kernels:
        kernel, launch = decode_kernel(ran.name), events.launches.get(ran.correlation)
        if launch in owners:
            launched[owners[launch]].append(kernel)
        else:
            outside += kernel.is_cublas
    return dict(launched), outside


def _convert(events: Events, calls: list[Interval], launched: dict[Interval, list[Kernel]]) -> Shapes:
    in_linear = innermost((op for op in events.ops if op.name == "aten::linear"), calls)
    uses, remarks = [], Counter[str]()
    for call in calls:
        kernels = [kernel for kernel in launched.get(call, ()) if kernel.is_cublas]
        op = Op(_name(call), call.args, kernels, call in in_linear)
        try:
            problem = op.problem()
            if launched and call not in launched:
                raise Unconverted("they launched nothing, as on the CPU")
        except Unconverted as why:
            remarks[f"Calls of {call.name} left out because {why}"] += 1
            continue
        uses.append(Use(problem, kernel=signature(kernel.name for kernel in kernels)))
        remarks.update(f"Calls that {what}" for what in dict.fromkeys(op.assumed))
        if launched.get(call) and not kernels:
            remarks[f"Calls of {call.name} that are listed although no kernel known as cuBLAS's ran"] += 1
    notes = [f"{remark}: {count:,}." for remark, count in remarks.items()]
    return Shapes(merged(uses), notes + list(_assumptions(uses, bool(launched))))


def _assumptions(uses: list[Use], has_launches: bool) -> Iterator[str]:
    if uses and not has_launches:
        yield _NO_LAUNCHES
    if any(use.problem.compute == "tf32" for use in uses):
        yield _TF32
    if any(use.problem.workspace == LT_WORKSPACE for use in uses):
        yield _WORKSPACE


def _hidden_graphs(events: Events) -> Iterator[str]:
    ran = {kernel.correlation for kernel in events.kernels}
    if hidden := sum("GraphLaunch" in call.name and key not in ran for key, call in events.launches.items()):
        yield f"Graph launches whose kernels the trace lacks: {hidden:,}. nsys --cuda-graph-trace=node shows them."
