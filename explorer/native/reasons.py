"""Why the runtime leaves a call to cuBLAS. It reports a code from runtime/reasons.hpp, and the wording is here."""

import os
from enum import Enum
from typing import NamedTuple

from explorer.model.problem import LAYOUTS
from explorer.model.scales import SCALINGS
from explorer.native.calls import COMPUTE_NAMES, EPILOGUE_NAMES, TYPE_NAMES, Trait


class Reason(Enum):
    """A reason's code is its position. Killed recordings store codes, so add new ones at the end."""

    NONE = ""
    DIFFERS = "{field} is {got}; the plan has {wanted}"
    FORBIDDEN = "the call forbids what its pick does"
    INVALID = "the call is empty or invalid"
    NOTHING_LIKE_IT = "the plan has nothing like it"
    KEPT_DEFAULT = "tuning kept the default"
    STALE = "the plan is stale"
    NO_PLAN = "there is no plan"
    UNREADABLE_PLAN = "its process could not read the plan"
    NO_CONTEXT = "its thread had no CUDA context yet"
    TOO_MANY_ROWS = "one process made too many distinct calls to count each"
    NO_ROOM_TO_COUNT = "there was no room to count them ({errno})"
    DAMAGED_PICK = "the pick is damaged"
    WORKSPACE_LIMIT = "the pick needs more workspace than the call allows"
    KERNEL_NOT_LOADED = "the pick's kernel could not be loaded"
    REFUSED = "cuBLASLt refused the pick"
    ALPHA_ON_DEVICE = "its pick needs an alpha of 1, and this one lies on the device"
    BETA_ON_DEVICE = "its pick copies C, and its beta on the device may be 0"
    NULL_POINTER = "a pointer is null"
    MISALIGNED = "a pointer is misaligned"
    OTHER_CONTEXT = "another context is current"
    GREEN_CONTEXT = "its stream is of a green context, which has only some of the SMs"
    ALPHA_IS_ZERO = "alpha is 0"
    ALPHA_IS_NOT_ONE = "alpha is not 1"
    OVERLAP = "the output overlaps an input"
    STEP_FAILED = "one of its steps failed"
    INVALID_STREAM = "its stream or its capture is not valid"
    NO_SCRATCH = "there was no memory for its scratch"
    GRAPH_SCRATCH_LIMIT = "other live graphs hold too much scratch"
    NO_HOST_MEMORY = "there was no memory on the host"
    INVALID_HANDLE = "its handle is not valid"
    MATH_MODE = "its math mode is not known"
    CLASSIC_ALGO = "it names an algo of its own"
    VECTOR_STRIDES = "its vectors run backwards, or its result has gaps"
    VARYING_MEMBERS = "its members' sizes vary from call to call"
    UNLIKE_MEMBERS = "its members differ in more than n"
    TOO_MANY_MEMBERS = "it has too many members"
    UNALIGNED_MEMBERS = "its members may lie at any address"
    NULL_DESCRIPTOR = "a descriptor is null"
    UNREADABLE_DESCRIPTORS = "this cuBLASLt's descriptors cannot be read"
    UNKNOWN_ATTRIBUTE = "it has an attribute that is not known"
    UNKNOWN_SCALES = "its scales are of a kind that is not known"
    MISMATCHED_SIZES = "its sizes do not fit together"
    MISMATCHED_BATCHES = "its matrices are batched in different ways"
    CONJUGATE_ALONE = "it conjugates without transposing"
    ROW_MAJOR_EPILOGUE = "it has an epilogue on a row-major result"
    ROW_MAJOR_SCALES = "it has scales by blocks and a row-major result"
    ALPHA_VECTOR = "its alpha is a vector"
    ALPHA_TYPE = "its alpha has a type of its own"
    C_TYPE = "its C has a type of its own"
    C_LAYOUT = "its C has another layout than its D"
    AUX_LAYOUT = "its auxiliary matrix has another layout than its D"


REASONS = dict(enumerate(Reason))
# The fields in which a call can differ from a pick, by their codes.
FIELDS = (
    *("groups", "m", "n", "k", "batch", "dtype", "dtype_b", "out_dtype", "compute", "epilogue", "bias_dtype"),
    *("scaling", "scaling_b", "fast_accum", "sm_count", "indirect", "beta", "layout", "lda", "ldb", "ldc"),
    *("stride_a", "stride_b", "stride_c", "align", "array_align"),
)
_VALUES: dict[str, dict[int, str]] = {
    **dict.fromkeys(("dtype", "dtype_b", "out_dtype", "bias_dtype"), TYPE_NAMES),
    **{name: dict(enumerate(SCALINGS)) for name in ("scaling", "scaling_b")},
    "compute": COMPUTE_NAMES,
    "epilogue": EPILOGUE_NAMES,
    "layout": dict(enumerate(LAYOUTS)),
    "fast_accum": {0: "off", 1: "on"},
    "beta": {0: "0", 1: "not 0"},
}
_FORBIDDEN = {
    Trait.SPLITS_K: "it rules out split-K, so it keeps the default's bits",
    Trait.REPLACES_ALGO: "the program chose its algo, so it keeps that algo's bits",
    Trait.TAKES_MEMORY: "it gives no workspace, so it keeps the default's bits (see --serve-without-workspace)",
    Trait.ROUNDS_PARTIAL_SUMS: "its pick rounds partial sums, which the call forbids",
    Trait.MISREADS_DEVICE_SCALARS: "its scalars lie on the device, where this cuBLAS may read them too early",
}


class Miss(NamedTuple):
    code: int = 0
    got: int = 0  # the call's value of a field that differs, the traits that it forbids, or an errno
    wanted: int = 0  # the plan's value of that field
    field: int = 0

    @property
    def reason(self) -> Reason:
        return REASONS.get(self.code, Reason.NONE)

    @property
    def text(self) -> str:
        if self.reason is Reason.FORBIDDEN:
            return next(text for trait, text in _FORBIDDEN.items() if self.got & trait)
        if self.reason is not Reason.DIFFERS:
            return str(self.reason.value).format(errno=os.strerror(self.got))
        field = FIELDS[self.field]
        if field == "array_align":
            return "its pick needs aligned matrices, and an array of pointers does not show that"
        if field == "groups" and self.got and self.wanted:
            return "its members have other sizes than the plan's"
        if call := {"groups": "a grouped call", "indirect": "a call on arrays of pointers"}.get(field):
            return f"it is {call}; the plan's is not" if self.got else f"it is not {call}; the plan's is"
        got, wanted = (_VALUES.get(field, {}).get(value, value) for value in (self.got, self.wanted))
        return Reason.DIFFERS.value.format(field=field, got=got, wanted=wanted)
