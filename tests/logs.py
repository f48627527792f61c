"""Writes problems as cuBLAS and cuBLASLt log them."""

from explorer.model.problem import CHUNK

TYPES = {"f32": "R_32F", "f64": "R_64F", "f16": "R_16F", "bf16": "R_16BF", "c64": "C_32F", "c128": "C_64F"}
TYPES |= {"e4m3": "R_8F_E4M3", "e5m2": "R_8F_E5M2", "i8": "R_8I", "i32": "R_32I"}
COMPUTES = {"f32": "32F", "tf32": "32F_FAST_TF32", "fast-f16": "32F_FAST_16F", "fast-bf16": "32F_FAST_16BF"}
COMPUTES |= {"f16": "16F", "f64": "64F", "i32": "32I"}
BASE = 0x7F0000000000


def lt_line(p, thread=7, pointers=(BASE,) * 3, batch=None, algo="algoId=21 tile=MATMUL_TILE_64x64"):
    batch, direct = batch or p.batch, p.api == "lt"
    operands = []
    for letter, x, pointer in zip("ABCD", (*p.matrices, p.matrices[2]), (*pointers, pointers[2]), strict=True):
        desc = f"type={TYPES[x.dtype.name]} rows={x.rows} cols={x.cols} ld={x.ld}" + f" batchCount={batch}" * (
            batch > 1
        )
        if p.api == "pointer-array":
            desc += " batchMode=POINTER_ARRAY"
        elif batch > 1 and x.stride:
            desc += f" stridedBatchOffset={x.stride}"
        operands.append(f"{letter}=0X{pointer:X} {letter}desc=[{desc}]")
    how = f"computeType=COMPUTE_{COMPUTES[p.compute]} scaleType=R_32F"
    how += "".join(f" trans{x}=OP_{op}" for x, op in zip("ab", p.layout, strict=True) if op != "N")
    how += f" epilogue=EPILOGUE_{p.epilogue.upper().replace('-', '_')}" * (p.epilogue != "none")
    how += f" smCountTarget={p.sm_count or 132}" * bool(p.sm_count or not direct)
    how += " fastAccumulationFlag=1" * p.fast_accum
    return (
        f"[2025-01-02 03:04:05][cublasLt][{thread}][Trace][cublasLt{'' if direct else 'SSS'}Matmul] "
        f"{' '.join(operands)} computeDesc=[{how}] algo=[{algo}] workSpace=0X0 "
        f"workSpaceSizeInBytes={p.workspace * direct} beta={'?' if p.beta else 0} outOfPlace=0 stream=0X0\n"
    )


def lt_chunks(p, thread=7):
    steps = [8 if p.api == "pointer-array" else x.stride * x.dtype.size for x in p.matrices]
    return [
        lt_line(p, thread, [BASE + done * step for step in steps], min(CHUNK, p.batch - done))
        for done in range(0, p.batch, CHUNK)
    ]


def api_record(function, math="CUBLAS_DEFAULT_MATH", handle=0x1000, **arguments):
    pointer = f"POINTER (IN HEX:0x{handle:#x})"
    return (
        f"I! cuBLAS (v11.2) function cublasStatus_t {function}(cublasHandle_t, int) called:\n"
        + "".join(f"i!  {name}: type=SOME TYPE; val={x}\n" for name, x in {"handle": pointer, **arguments}.items())
        + "i! Time: 2025-01-02T03:04:05 elapsed from start 0.000000 minutes or 0.000000 seconds\n"
        f"i!Process=7; Thread=1401; GPU=0; Handle={pointer}; StreamId=POINTER (IN HEX:0x(nil)); MathMode={math}\n"
        "i! COMPILED WITH: GNU GCC/G++ / 8.5.0 20210514 (Red Hat 8.5.0-26)\n"
    )


def api_gemm(p, offset=0, **keywords):
    arguments = {"transa": f"CUBLAS_OP_{p.layout[0]}(0)", "transb": f"CUBLAS_OP_{p.layout[1]}(0)"}
    arguments |= {"m": p.m, "n": p.n, "k": p.k, "computeType": f"CUBLAS_COMPUTE_{COMPUTES[p.compute]}(68)"}
    for letter, x in zip("ABC", p.matrices, strict=True):
        arguments[letter + "array" * (p.api == "pointer-array")] = f"POINTER (IN HEX:0x{BASE + offset:#x})"
        arguments |= {f"{letter}type": f"CUDA_{TYPES[x.dtype.name]}(0)", f"ld{letter.lower()}": x.ld}
        arguments |= {f"stride{letter}": x.stride} if p.api == "strided" else {}
    arguments |= {} if p.api == "gemm" else {"batchCount": p.batch}
    kind = {"gemm": "", "strided": "StridedBatched", "pointer-array": "Batched"}[p.api]
    return api_record(f"cublasGemm{kind}Ex", **arguments, **keywords)


def api_call(p):
    return (
        api_record("cublasSetWorkspace_v2", workspaceSizeInBytes=p.workspace)
        + api_record("cublasSetSmCountTarget", smCountTarget=p.sm_count)
        + api_gemm(p)
    )
