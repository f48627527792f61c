"""One problem as cuBLASLt wants it described, and the algos that fit that description."""

import ctypes
import re
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple

import numpy as np
from nvmath.bindings import cublasLt as lt

from explorer.model.algo import Algo, Family
from explorer.model.dtypes import COMPUTES, DTYPES
from explorer.model.problem import EPILOGUES, OPERATIONS, Matrix, Problem
from explorer.model.scales import FOR_BLACKWELL, SCALE_MODES

_CONFIG_TYPES = (*[ctypes.c_int32] * 7, *[ctypes.c_uint16] * 3)
_SCHEDULING_MODE = 10  # the attribute of an algo's last field
_TILES = {int(tile): tuple(map(int, re.findall(r"\d+", tile.name))) or None for tile in lt.MatmulTile}
_MAX_IDS = 256
_Cap = lt.MatmulAlgoCapAttribute
_Desc, _Layout, _Preference = lt.MatmulDescAttribute, lt.MatrixLayoutAttribute, lt.MatmulPreferenceAttribute

AlgoStruct = np.ndarray[Any, np.dtype[np.uint64]]  # cublasLtMatmulAlgo_t


class NoAlgoError(Exception):
    """cuBLASLt has no algo for the problem, or the one asked for does not fit it."""


class Extras(NamedTuple):
    """Device pointers to what some problems need beside A, B and C."""

    bias: int = 0  # or whatever else is the epilogue's operand
    scales: tuple[int, int] = (0, 0)  # of A and of B
    old: int = 0  # for a candidate: C, if it lies apart from the result,
    scalars: int = 0  # and alpha and beta, if they lie on the device


class Description:
    """The descriptors of one problem. `stack` owns them."""

    def __init__(self, handle: int, problem: Problem, stack: ExitStack, extras: Extras) -> None:
        if problem.groups:
            raise NoAlgoError("the grouped call takes no algo")
        self.handle, self.problem, self._stack = handle, problem, stack
        a, b, d = problem.matrices
        # FP8 output has no C of its own type; with beta 0 the one described here is never read.
        c = d._replace(dtype=DTYPES["bf16"]) if d.dtype.is_fp8 else d
        self._types = (
            COMPUTES[problem.compute].cuda,
            problem.scale_type.cuda,
            *(matrix.dtype.cuda for matrix in (a, b, c, d)),
        )
        self.operation = self._operation(extras)
        first_three = self._layout(a), self._layout(b), self._layout(c)
        self.layouts = (*first_three, first_three[2] if c is d else self._layout(d))
        self._result = np.zeros(1, lt.matmul_heuristic_result_dtype)

    def _operation(self, extras: Extras) -> int:
        problem = self.problem
        operation: int = lt.matmul_desc_create(*self._types[:2])
        self._stack.callback(lt.matmul_desc_destroy, operation)
        values: dict[int, Any] = {
            _Desc.TRANSA: ctypes.c_int32(OPERATIONS.index(problem.layout[0])),
            _Desc.TRANSB: ctypes.c_int32(OPERATIONS.index(problem.layout[1])),
            _Desc.EPILOGUE: ctypes.c_uint32(EPILOGUES[problem.epilogue]),
            _Desc.SM_COUNT_TARGET: ctypes.c_int32(problem.sm_count),
        }
        if problem.bias_length:
            values[_Desc.BIAS_POINTER] = ctypes.c_void_p(extras.bias)
        elif aux := problem.epilogue_operand:
            values[_Desc.EPILOGUE_AUX_POINTER] = ctypes.c_void_p(extras.bias)
            values[_Desc.EPILOGUE_AUX_LD] = ctypes.c_int64(aux.ld)
            values[_Desc.EPILOGUE_AUX_BATCH_STRIDE] = ctypes.c_int64(aux.stride if problem.batch > 1 else 0)
        if problem.bias_dtype:
            values[_Desc.BIAS_DATA_TYPE] = ctypes.c_int32(problem.bias_type.cuda)
        if problem.fast_accum:
            values[_Desc.FAST_ACCUM] = ctypes.c_int8(1)
        if problem.scaling != "none":
            values[_Desc.A_SCALE_POINTER], values[_Desc.B_SCALE_POINTER] = map(ctypes.c_void_p, extras.scales)
        for attribute, scaling in zip((_Desc.A_SCALE_MODE, _Desc.B_SCALE_MODE), problem.scalings, strict=True):
            if scaling not in ("none", "tensor"):
                require_release((12, 8) if scaling in FOR_BLACKWELL else (12, 9), f"{scaling} scaling")
                values[attribute] = ctypes.c_int32(SCALE_MODES[scaling].cuda)
        _set_all(lt.matmul_desc_set_attribute, operation, values)
        return operation

    def _layout(self, matrix: Matrix) -> int:
        layout: int = lt.matrix_layout_create(matrix.dtype.cuda, matrix.rows, matrix.cols, matrix.ld)
        self._stack.callback(lt.matrix_layout_destroy, layout)
        values: dict[int, Any] = {_Layout.BATCH_COUNT: ctypes.c_int32(self.problem.batch)}
        if self.problem.api == "pointer-array":
            require_release((12, 9), "an algo on arrays of pointers")
            values[_Layout.BATCH_MODE] = ctypes.c_int32(1)
        elif self.problem.batch > 1:
            values[_Layout.STRIDED_BATCH_OFFSET] = ctypes.c_int64(matrix.stride)
        _set_all(lt.matrix_layout_set_attribute, layout, values)
        return layout

    def heuristic(self, count: int) -> list[AlgoStruct]:
        """Return the library's ranked list, best first."""
        results, found = np.zeros(count, lt.matmul_heuristic_result_dtype), ctypes.c_int32()
        preference = lt.matmul_preference_create()
        try:
            values: dict[int, Any] = {_Preference.MAX_WORKSPACE_BYTES: ctypes.c_uint64(self.problem.workspace)}
            for letter in "ABCD":
                values[_Preference[f"MIN_ALIGNMENT_{letter}_BYTES"]] = ctypes.c_uint32(self.problem.align)
            _set_all(lt.matmul_preference_set_attribute, preference, values)
            arguments = (preference, count, results.ctypes.data, ctypes.addressof(found))
            lt.matmul_algo_get_heuristic(self.handle, self.operation, *self.layouts, *arguments)
        finally:
            lt.matmul_preference_destroy(preference)
        if not found.value:
            raise NoAlgoError("the cuBLASLt heuristic has no algo for it")
        return [struct.copy() for struct in results["algo"]["data_"][: found.value]]

    def families(self) -> list[Family]:
        """Return every algo ID for the problem's types that can take its pointers."""
        ids = lt.matmul_algo_get_ids(self.handle, *self._types, _MAX_IDS)
        structs = {int(each): self.build(Algo(int(each)), configured=False) for each in ids}
        return [_family(each, struct) for each, struct in sorted(structs.items()) if self._takes_pointers(struct)]

    def _takes_pointers(self, struct: AlgoStruct) -> bool:
        """Return whether the algo takes the operands' alignment. AlgoCheck would pass one that faults."""
        needs = [_capability(struct, _Cap[f"MIN_ALIGNMENT_{letter}_BYTES"])[0] for letter in "ABCD"]
        return self.problem.align >= 16 or max(needs) <= self.problem.align

    def build(self, algo: Algo, configured: bool = True) -> AlgoStruct:
        struct = np.zeros(8, np.uint64)
        lt.matmul_algo_init(self.handle, *self._types, algo.id, struct.ctypes.data)
        if configured:
            configure(struct, algo)
        return struct

    def workspace_for(self, struct: AlgoStruct) -> int:
        """Return the workspace that the algo needs. Raise if the library rejects it for this problem."""
        lt.matmul_algo_check(self.handle, self.operation, *self.layouts, struct.ctypes.data, self._result.ctypes.data)
        needed = int(self._result["workspace_size"][0])
        if needed > self.problem.workspace:
            raise NoAlgoError(
                f"the algo needs {needed:,} bytes of workspace, and the limit is {self.problem.workspace:,}"
            )
        return needed


def require_release(release: tuple[int, int], what: str) -> None:
    """Raise if cuBLASLt is older than this release. The library would only call the attribute an invalid value."""
    if (loaded := (lt.get_property(0), lt.get_property(1))) < release:
        raise NoAlgoError(f"{what} needs cuBLAS {release[0]}.{release[1]}, and this is {loaded[0]}.{loaded[1]}")


def configure(struct: AlgoStruct, algo: Algo) -> None:
    given = zip((*range(9), _SCHEDULING_MODE), _CONFIG_TYPES, algo.numbers, strict=False)
    values = {attribute: kind(number) for attribute, kind, number in given if attribute}  # the ID cannot be set
    _set_all(lt.matmul_algo_config_set_attribute, struct.ctypes.data, values)


def fields_of(struct: AlgoStruct) -> Algo:
    values, written = [kind() for kind in _CONFIG_TYPES], ctypes.c_size_t()

    def read(attribute: int, value: Any) -> None:
        arguments = (ctypes.addressof(value), ctypes.sizeof(value), ctypes.addressof(written))
        lt.matmul_algo_config_get_attribute(struct.ctypes.data, attribute, *arguments)

    for attribute, value in enumerate(values[:-1]):
        read(attribute, value)
    with suppress(lt.cuBLASLtError):  # nothing promises that a release has it
        read(_SCHEDULING_MODE, values[-1])
    algo = Algo(*(value.value for value in values))
    return algo._replace(splitk=algo.splitk or 1)


def _family(number: int, struct: AlgoStruct) -> Family:
    return Family(
        number,
        tiles=tuple((tile, _TILES.get(tile)) for tile in _capability(struct, _Cap.TILE_IDS)),  # type: ignore[misc]
        stages=tuple(_capability(struct, _Cap.STAGES_IDS)),
        custom_options=_capability(struct, _Cap.CUSTOM_OPTION_MAX)[0] + 1,
        swizzles=_capability(struct, _Cap.CTA_SWIZZLING_SUPPORT)[0] + 1,
        split_k=bool(_capability(struct, _Cap.SPLITK_SUPPORT)[0]),
        reductions=_capability(struct, _Cap.REDUCTION_SCHEME_MASK)[0],
    )


def _capability(struct: AlgoStruct, attribute: int) -> list[int]:
    written = ctypes.c_size_t(4)
    if attribute in (_Cap.TILE_IDS, _Cap.STAGES_IDS):  # lists, whose size is asked for first
        lt.matmul_algo_cap_get_attribute(struct.ctypes.data, attribute, 0, 0, ctypes.addressof(written))
    values = (ctypes.c_uint32 * (written.value // 4))()
    if written.value:
        arguments = (ctypes.addressof(values), written.value, ctypes.addressof(written))
        lt.matmul_algo_cap_get_attribute(struct.ctypes.data, attribute, *arguments)
    return list(values)


def _set_all(setter: Any, target: int, values: dict[int, Any]) -> None:
    for attribute, value in values.items():
        setter(target, attribute, ctypes.addressof(value), ctypes.sizeof(value))
