"""Makes one list of both logs' calls, in which each call counts once.

A classic call is in both. The API log knows which function it was, its workspace limit and its SM count target; the Lt
log knows its beta, its algo and the compute type that took effect. They share no id, and name threads differently,
so calls are paired by their problems.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace

from explorer.model.algo import Algo
from explorer.model.problem import Problem
from explorer.model.workload import Use
from explorer.readers.logs.call import Call
from explorer.readers.logs.lt_log import LtLog
from explorer.readers.remarks import Remarks

_NO_BETA = "only the API log has a record, and it hides alpha and beta: 1 and 0 are assumed"
_NO_LIMIT = "the log shows the workspace that was used and not the handle's limit: 32 MiB is assumed"
_QUERY = (
    "this level of the Lt log holds only the query for the heuristic, without beta or the algo, and a program may "
    "ask once for many calls: CUBLASLT_LOG_LEVEL=2 logs the calls themselves"
)


def joined(api: Counter[Call], lt: LtLog, remarks: Remarks) -> list[Use]:
    classic, direct = _lt_calls(lt, remarks)
    targets = {call.problem.sm_count for call in classic}
    gpus = lt.gpu_sizes or ({max(targets)} if targets else set())
    api_only, lt_only = api.copy(), classic.copy()
    calls: Counter[Call] = Counter()
    for key in (_everything, _storage, _sizes, _either_way):
        for ours, theirs, count in _pairs(api_only, lt_only, key):
            calls[_combined(ours, theirs)] += count
    api_only, lt_only = +api_only, +lt_only
    if api_only:
        remarks.assumed[_NO_BETA] += api_only.total()
    if lt_only and not lt.classic_queries.calls:
        remarks.assumed[_NO_LIMIT] += lt_only.total()
    if lt_only and not lt.gpu_sizes and any(gpus):
        remarks.assumed[f"the largest SM count target, {max(gpus)}, is taken for the whole GPU"] += lt_only.total()
    calls.update(api_only)
    for call, count in (lt_only + direct).items():
        whole = call.problem.sm_count in gpus
        calls[call.with_fields(sm_count=0) if whole else call] += count
    return _uses(calls, remarks)


def _lt_calls(lt: LtLog, remarks: Remarks) -> tuple[Counter[Call], Counter[Call]]:
    """Count the classic calls and the direct ones. Heuristic queries count only where the level shows no calls."""
    queries = lt.classic_queries.calls + lt.direct_queries
    if lt.traced:
        ran = {_sizes(call.problem) for call in (*lt.classic.calls, *lt.direct)}
        if idle := sum(count for call, count in queries.items() if _sizes(call.problem) not in ran):
            remarks.left_out["a query for the heuristic, which no call followed"] += idle
        return lt.classic.calls, lt.direct
    remarks.left_out.update(lt.unspelled)
    if queries:
        remarks.assumed[_QUERY] += queries.total()
    if (unasked := lt.direct_api_lines - lt.direct_queries.total()) > 0:
        remarks.left_out["this level shows no sizes for a cublasLtMatmul that has no query of its own"] += unasked
    return lt.classic_queries.calls, lt.direct_queries


def _sizes(p: Problem) -> Hashable:
    return p.m, p.n, p.k, p.batch, p.dtype, p.out_dtype


def _either_way(p: Problem) -> Hashable:
    """Return a key that ignores transposition, since cuBLAS may hand a gemv on as a GEMM with one row."""
    return _sizes(p) if min(p.m, p.n) > 1 else (p.m * p.n, p.k, p.batch, p.dtype, p.out_dtype)


def _storage(p: Problem) -> Hashable:
    return _sizes(p), p.layout, p.lda, p.ldb, p.ldc, p.stride_a, p.stride_b, p.stride_c, p.align


def _everything(p: Problem) -> Hashable:
    return _storage(p), p.compute, p.api


def _pairs(
    api: Counter[Call], lt: Counter[Call], key: Callable[[Problem], Hashable]
) -> Iterator[tuple[Call, Call, int]]:
    """Yield matching calls, taking them out of both counters. Calls with one key pair up as they first appeared."""
    waiting = defaultdict(list)
    for call in reversed(+lt):
        waiting[key(call.problem)].append(call)
    for ours in +api:
        partners = waiting[key(ours.problem)]
        while partners and api[ours]:
            theirs = partners[-1]
            count = min(api[ours], lt[theirs])
            api[ours] -= count
            lt[theirs] -= count
            if not lt[theirs]:
                partners.pop()
            yield ours, theirs, count


def _combined(api: Call, lt: Call) -> Call:
    assumed = tuple(dict.fromkeys(api.assumed + lt.assumed))
    algo = lt.algo if api.problem.m == lt.problem.m else None
    return Call(replace(api.problem, beta=lt.problem.beta, compute=lt.problem.compute), algo, assumed)


def _uses(calls: Counter[Call], remarks: Remarks) -> list[Use]:
    """Return each problem with its commonest algo. A program that tunes itself tries many before it settles."""
    algos: defaultdict[Problem, Counter[Algo | None]] = defaultdict(Counter)
    for call, count in calls.items():
        algos[call.problem][call.algo] += count
        remarks.assumed.update(dict.fromkeys(call.assumed, count))
    return [
        Use(problem, seen.total(), algo=next((algo for algo, _ in seen.most_common() if algo), None))
        for problem, seen in algos.items()
    ]
