"""What both Python and C++ must know. Python's definitions become static assertions about the C++ ones."""

import ctypes
import re
from contextlib import suppress
from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from explorer import InputError, Problem
from explorer.gpu.observe import observe_kernel
from explorer.model.dtypes import COMPUTES, DTYPES
from explorer.model.environment import NO_VARIABLES, VARIABLES, variables_of
from explorer.model.groups import MAX_MEMBERS
from explorer.model.problem import EPILOGUES, MAX_ALIGNMENT, OPERATIONS
from explorer.model.scales import SCALE_MODES, SCALINGS
from explorer.model.steps import BIAS, SCRATCH, A, B, C, Count, D, Given, KernelSource, LaunchStep, Place, Program, Slot
from explorer.native import build, calls, counters, encoding, preload, reasons, runtime
from explorer.native.layout import flat, struct_of
from explorer.native.library import FUNCTIONS
from explorer.plans.staleness import KERNEL_IDENTITY, PLAN_IDENTITY
from tests import cxx
from tests.fakes.arrays import aligned
from tests.fakes.libraries import FakeLibraries
from tests.fakes.worker import FAKE

STRUCTS = {
    **{each.__name__: each for each in (calls.Shape, calls.Query, calls.Operands, reasons.Miss, counters.Row)},
    "Observed": counters.Observed,
    **{each.__name__: each for each in (Place, Count, encoding.Sizes, encoding.Guard, encoding.Argument)},
    **{each.__name__: each for each in (runtime.RouteFacts, runtime.StalenessFacts)},
    "MatmulStep": encoding.EncodedMatmul,
    "LaunchStep": encoding.EncodedLaunch,
}
PREAMBLE = """
#include "library/python.cpp"
#include "interposer/hash.hpp"
#include "interposer/preload.hpp"
#include <string_view>
using Text = std::string_view;
template <typename T> constexpr std::size_t bytes = sizeof(T);
template <> constexpr std::size_t bytes<void> = 0;
template <typename... T> constexpr bool has_sizes(std::size_t sizes, std::size_t digits = 0) {
    return ((digits = 10 * digits + bytes<T>), ...) == sizes;
}
template <typename R, typename... P> constexpr bool has_sizes(R (*)(P...), std::size_t sizes) {
    return has_sizes<char, R, P...>(sizes);
}
"""


def layouts():
    for name, kind in STRUCTS.items():
        offset = 0
        for field, member in kind.__annotations__.items():
            if size := struct_of(member).size:
                yield f"offsetof({name}, {field}) == {offset}"
                yield f"std::is_same_v<decltype({name}::{field}), double> == {int(member is float)}"
            offset += size
        yield f"sizeof({name}) == {offset}"
    for field, _ in runtime.Outcome._fields_:
        yield f"offsetof(Outcome, {field}) == {getattr(runtime.Outcome, field).offset}"
    yield f"sizeof(Outcome) == {ctypes.sizeof(runtime.Outcome)} && sizeof(Row::sites[0]) == {counters.SITE_BYTES}"


def codes():
    forms = {"pointer-array": "pointer_array"}
    numbered = [
        [f"Reason::{each.name.lower()}" for each in reasons.Reason],
        [f"Field::{name}" for name in reasons.FIELDS],
        [f"{forms.get(name, name)}_form" for name in calls.FORMS],
        [f"along_{name}" for name in encoding.AXES],
        [f"Argument::{ {Place: 'pointer', Count: 'integer', Given: 'scalars'}[x] }" for x in encoding.ARGUMENT_KINDS],
        [{"N": "as_stored", "T": "transposed", "C": "conjugated"}[letter] for letter in OPERATIONS],
        [f"Observation::{each.name.lower()}" for each in preload.Observation],
        [
            f"Look::{name.lower()}"
            for name in re.search(r"enum { (HOLD.*) }", observe_kernel().definition)[1].split(", ")
        ],
        ["unscaled", *(f"by_{name}" for name in SCALINGS[1:])],
    ]
    values = {name: number for names in numbered for number, name in enumerate(names)}
    values |= {f"slot_{each.name.lower()}": each.value for each in Slot}
    values |= {f"beta_{each.name.lower()}": each.value for each in calls.Beta}
    values |= {each.name.lower(): each.value for each in calls.Trait}
    values |= {name: each.cuda for name, each in DTYPES.items()}
    values |= {f"size_of({name})": each.size for name, each in DTYPES.items()}
    values |= {f"is_fp8({name})": each.is_fp8 for name, each in DTYPES.items()}
    values |= {f"is_complex({name})": each.is_complex for name, each in DTYPES.items()}
    values |= {f"in_{name}": COMPUTES[name].cuda for name in ("f16", "f32", "f64", "i32")}
    values |= {f"scale_modes[by_{name}]": mode.cuda for name, mode in SCALE_MODES.items()}
    epilogues = {"no_epilogue": "none", "with_bias": "bias", "gelu_gradient": "dgelu", "sums_of_a": "bgrada"}
    values |= {name: EPILOGUES[ours] for name, ours in (epilogues | {"sums_of_b": "bgradb"}).items()}
    values |= {"fast_tf32": COMPUTES["tf32"].cuda, "encoding_version": encoding.VERSION, "slot_count": len(Slot)}
    values |= {"max_alignment": MAX_ALIGNMENT, "scaling_base": calls.SCALING_BASE, "max_members": MAX_MEMBERS}
    values |= {"usual_type": calls.USUAL_TYPE, "unknown_form": calls.UNKNOWN_FORM}
    values["changes_bits"] = sum(x for x in calls.Trait if calls.Query(None, forbidden=x).needs_default_bits)
    values["digest_of_members(std::array<Word, 3>{40, 0, 333})"] = calls.digest_of([40, 0, 333])
    return [f"static_cast<Word>({name}) == {value:d}" for name, value in values.items()]


def type_rules():
    """The types of alpha and of the bias, for every combination that is a problem."""
    for dtype, out, compute, epilogue in product(DTYPES, DTYPES, COMPUTES, ("none", "bias")):
        with suppress(InputError):
            problem = Problem(32, 32, 32, dtype=dtype, out_dtype=out, compute=compute, epilogue=epilogue)
            shape = f"Shape{{{', '.join(f'{x:d}' for x in flat(calls.shape_of(problem)))}}}"
            yield f"{shape}.scale_type() == {problem.scale_type.name}"
            yield f"{shape}.actual_bias_type() == {problem.bias_type.name}"


def variables():
    own = {name: text for name, text in vars(preload).items() if str(text).startswith("EXPLORER_")}
    yield from (f'Text(variable::{name.lower()}) == "{text}"' for name, text in own.items())
    yield from (f'Text(cublas_variables[{number}]) == "{name}"' for number, name in enumerate(VARIABLES))
    yield f"cublas_variables.size() == {len(VARIABLES)}"


def signatures():
    for name, types in FUNCTIONS.items():
        yield f"has_sizes(explorer_{name}, 1{''.join(str(ctypes.sizeof(each) if each else 0) for each in types)})"


def test_the_runtime_agrees_with_pythons_definitions(tmp_path):
    facts = [*layouts(), *codes(), *type_rules(), *variables(), *signatures()]
    (tmp_path / "facts.cpp").write_text(PREAMBLE + "".join(f"static_assert({fact});\n" for fact in facts))
    cxx.run("g++", "-std=c++17", "-fsyntax-only", f"-I{build.FOLDER}", tmp_path / "facts.cpp")


def test_the_runtime_has_no_code_or_variable_that_python_lacks():
    text = "".join(path.read_text() for path in build.sources())
    for name, ours in (("Reason", reasons.Reason), ("Field", reasons.FIELDS)):
        assert len(re.search(rf"enum class {name} : Word {{(.*?)}}", text, re.DOTALL)[1].split(",")) == len(ours)
    assert set(re.findall(r'"(EXPLORER_\w+)"', text)) <= set(map(str, vars(preload).values()))


def test_a_launch_reaches_the_driver_as_its_step_says():
    fake, problem, kernel = FakeLibraries(), Problem(4, 4, 4, epilogue="bias", beta=1), KernelSource("kernel", (), "")
    arguments = (A.past(16), B, C, D, BIAS, SCRATCH.past(256), Count(100, 8, 3), Given.SCALARS)
    step = LaunchStep(kernel, (Count(70, 8, 2), Count(5), Count(20, 7)), 96, 70_000, arguments, allows_pdl=True)
    picks = [encoding.Guarded(problem, Program((step, step, replace(step, allows_pdl=False)), scratch=512))]
    plan = runtime.Runtime(encoding.encode(picks, encoding.ANYWHERE, {"kernel": b"\x7fELF"}).tobytes())
    memory, scalars = aligned(4096), np.array([2, 3], np.float32)
    a, b, c, d, bias, workspace = (-(-memory.ctypes.data // 256) * 256 + 1024 * number for number in range(6))
    given = {"a": a, "b": b, "c": c, "d": d, "bias": bias, "workspace": workspace, "workspace_bytes": 1024, "stream": 7}
    operands = calls.Operands(**given, alpha=scalars.ctypes.data, beta=scalars.ctypes.data + 4)
    assert not runtime.Route(plan, fake.api, calls.query_of(problem)).launch(operands).declined
    words = (a + 16, b, c, d, bias, workspace + 256, 39, scalars.view(np.uint32)[0])
    wanted = {"grid": "18x5x3", "block": "96x1x1", "shared": 70_000, "stream": 7}
    wanted["arguments"] = "".join(f"{word}," for word in words)
    launches = fake.take_log()
    assert [{name: each[name] for name in wanted} for each in launches] == [wanted] * 3
    assert [each.get("pdl", 0) for each in launches] == [0, 1, 0]


@pytest.mark.parametrize("field", [*PLAN_IDENTITY, "driver"])
def test_the_runtime_finds_a_plan_stale_exactly_where_python_does(field):
    assert variables_of({}) == NO_VARIABLES == FAKE.variables
    value = getattr(FAKE, field)
    other = replace(FAKE, **{field: not value if field == "mps" else value * 2 or "other"})
    stale = runtime.Runtime(encoding.encode([], other, {}).tobytes()).staleness(FakeLibraries().api)
    assert stale.text == "; ".join(other.differences(FAKE, PLAN_IDENTITY))
    assert stale.is_library_alone == (field in PLAN_IDENTITY and field not in KERNEL_IDENTITY)
