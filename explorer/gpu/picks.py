"""A candidate as a plan of one pick, so that the worker times and verifies the very steps that a program will run."""

from collections.abc import Callable, Iterator

from nvmath.bindings import cublas

from explorer.candidates.kinds import program_of
from explorer.candidates.spans import guards_over
from explorer.gpu.compiler import compile_all, compiled
from explorer.gpu.cublas.calls import REFUSALS, Library, scalars_of
from explorer.gpu.cublas.lt import Extras
from explorer.gpu.loaded import process_api
from explorer.model.environment import Environment
from explorer.model.errors import ExplorerError
from explorer.model.measurements import FAILED, REFUSED, SKIPPED
from explorer.model.problem import Problem
from explorer.model.span import Span
from explorer.model.trial import Candidate
from explorer.native.calls import Beta, Operands, query_of
from explorer.native.encoding import ANYWHERE, Guarded, encode, kernels_of
from explorer.native.reasons import Miss, Reason
from explorer.native.runtime import Route, Runtime


class PickError(ExplorerError):
    """The runtime did not run the candidate."""

    def __init__(self, miss: Miss, status: int) -> None:
        why = miss.text or Reason.STEP_FAILED.value
        super().__init__(f"{why}: {cublas.Status(status).name} ({status})" if status else why)
        lacks_memory = miss.reason in (Reason.NO_SCRATCH, Reason.NO_HOST_MEMORY)
        is_short_of_memory = lacks_memory or status == cublas.Status.ALLOC_FAILED
        self.status = SKIPPED if is_short_of_memory else REFUSED if status in REFUSALS else FAILED


class PickCall:
    """A candidate that is ready to be launched on A, B and C."""

    def __init__(
        self, problem: Problem, candidate: Candidate, extras: Extras, library: Library, environment: Environment
    ) -> None:
        picks = [Guarded(problem, program_of(environment.target, problem, candidate))]
        images = {each.name: compiled(each, environment.target) for each in kernels_of(picks)}
        query = query_of(problem)._replace(beta=Beta.ON_DEVICE) if extras.scalars else query_of(problem)
        runtime = Runtime(encode(picks, ANYWHERE, images, is_measured=True).tobytes())
        self._route = Route(runtime, process_api(environment.cublaslt_version), query)
        if self._route.pick is None:
            raise PickError(self._route.miss, self._route.refusal)
        self.memory_needed = self._route.memory_needed
        self._extras, self._library, self._scalars = extras, library, scalars_of(problem)
        self._alpha = extras.scalars or self._scalars.ctypes.data

    def __call__(self, a: int, b: int, c: int) -> None:
        extras, library = self._extras, self._library
        scalars = (self._alpha, self._alpha + self._scalars.itemsize)
        memory = (library.workspace.ptr, library.workspace.size, library.stream)
        outcome = self._route.launch(Operands(a, b, extras.old or c, c, extras.bias, *extras.scales, *scalars, *memory))
        if outcome.declined or outcome.status:
            raise PickError(Miss(outcome.declined), outcome.status)


def refused_sizes(
    problem: Problem, candidate: Candidate, span: Span, environment: Environment, beat: Callable[[int], None]
) -> Iterator[int]:
    """Yield the sizes that the runtime refuses. Each is routed like a program's call, which checks its algos."""
    guards, api = guards_over(environment.target, problem, candidate, span), process_api(environment.cublaslt_version)
    images = compile_all(kernels_of(guards), environment.target)
    runtime = Runtime(encode(guards, ANYWHERE, images).tobytes())
    for size in span.sizes:
        beat(0)
        if Route(runtime, api, query_of(span.at(problem, size))).pick is None:
            yield size
