"""The kernels of a profile, and which of them deserve a look."""

from collections.abc import Iterator, Sequence

import pandas as pd

from explorer.model.kernels import Kernel, decode_kernel
from explorer.model.problem import CHUNK
from explorer.model.workload import KernelTotal

MISALIGNED, CHUNKED = "misaligned", "chunks"
COLUMNS = ("range", "kernel", "launches", "total_us", "mean_us", "label", "flag", "cublas")


def kernels_table(totals: Sequence[KernelTotal]) -> pd.DataFrame:
    """The most time first."""
    table = pd.DataFrame(totals, columns=list(KernelTotal._fields)).astype({"launches": "int64", "total_us": "float64"})
    table = table.groupby(["range", "kernel"], sort=False, as_index=False).sum()
    decoded = [decode_kernel(name) for name in table["kernel"]]
    flags = [
        " ".join(filter(None, [MISALIGNED * _is_misaligned(kernel), CHUNKED * (kernel.is_cublas and chunks > 0)]))
        for kernel, chunks in zip(decoded, table["chunks"], strict=True)
    ]
    table = table.assign(
        mean_us=table["total_us"] / table["launches"],
        label=[kernel.label for kernel in decoded],
        flag=pd.Series(flags, dtype="str"),
        cublas=pd.Series([kernel.is_cublas for kernel in decoded], dtype="bool"),
    )
    return table.sort_values("total_us", ascending=False, kind="stable", ignore_index=True)[list(COLUMNS)]


def kernel_flags(table: pd.DataFrame) -> Iterator[str]:
    ours = table[table["cublas"]]
    if ours.empty:
        yield f"None of its {table['launches'].sum():,} launches is a cuBLAS kernel; --all lists them."
    advice = {
        MISALIGNED: "for misaligned operands, which can be several times slower: pad sizes and leading dimensions to 16 bytes",
        CHUNKED: f"that run a batch in chunks of {CHUNK:,}; the last chunk may get another kernel",
    }
    for flag, text in advice.items():
        if not (flagged := ours[ours["flag"].str.contains(flag)]).empty:
            share, worst = flagged["total_us"].sum() / (ours["total_us"].sum() or 1), flagged.iloc[0]
            where = f" under {worst['range']!r}" if worst["range"] else ""
            yield f"{share:.0%} of cuBLAS's time is in kernels {text}. The longest is {worst['label']}{where}."


def _is_misaligned(kernel: Kernel) -> bool:
    """A tensor-core kernel for less than 16 bytes. The plain f32 and f64 kernels are align1 whatever the sizes."""
    if kernel.alignment is None or kernel.family == "cutlass simt" or "ffma" in kernel.name:
        return False
    if kernel.alignment_unit == "bytes":
        return kernel.alignment < 16 and "f16" in kernel.name
    element = (
        1 if "i8" in kernel.name or "s8" in kernel.name else 2 if "f16" in kernel.name or "_h" in kernel.name else 4
    )
    return kernel.alignment * element < 16 and not any(word in kernel.name for word in ("_d884", "_z884", "_c1688"))
