"""The kernels of a profile, and which of them deserve a look."""

from collections.abc import Iterator, Sequence

import pandas as pd

from explorer.model.kernels import decode_kernel
from explorer.model.problem import CHUNK
from explorer.model.workload import KernelTotal

MISALIGNED, CHUNKED = "misaligned", "chunks"
COLUMNS = ("range", "kernel", "launches", "total_us", "mean_us", "label", "flag", "cublas")


def kernels_table(totals: Sequence[KernelTotal]) -> pd.DataFrame:
    """Return a row for each kernel, the one with the most time first."""
    table = pd.DataFrame(totals, columns=list(KernelTotal._fields)).astype({"launches": "int64", "total_us": "float64"})
    table = table.groupby(["range", "kernel"], sort=False, as_index=False).sum()
    decoded = [decode_kernel(name) for name in table["kernel"]]
    flags = [
        " ".join(filter(None, [MISALIGNED * kernel.is_misaligned, CHUNKED * (kernel.is_cublas and chunks > 0)]))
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
    if table["kernel"].isin(("Kernel", "Kernel2")).any():
        yield "Its names are short, so cuBLAS's CUTLASS kernels (Kernel, Kernel2) are missed: export full names."
    advice = {
        MISALIGNED: "for misaligned operands, which can be several times slower: "
        "pad sizes and leading dimensions to 16 bytes",
        CHUNKED: f"that run a batch in chunks of {CHUNK:,}; the last chunk may get another kernel",
    }
    for flag, text in advice.items():
        if not (flagged := ours[ours["flag"].str.contains(flag)]).empty:
            share, worst = flagged["total_us"].sum() / (ours["total_us"].sum() or 1), flagged.iloc[0]
            where = f" under {worst['range']!r}" if worst["range"] else ""
            yield f"{share:.0%} of cuBLAS's time is in kernels {text}. The longest is {worst['label']}{where}."
