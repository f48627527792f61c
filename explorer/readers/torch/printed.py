"""The table that torch.profiler prints. Its kernels are the rows with GPU time and no CPU time."""

import re

from explorer.model.workload import Kernels
from explorer.readers.nsys import report_cells as cells
from explorer.readers.source import Source
from explorer.readers.totals import Totals

_HEADER = re.compile(r"\bName\s.*Self\sCPU\s%\s.*#\sof\sCalls")
_TIME = r"(\d+\.\d+[num]?s)\s+"
_SHARE = r"\S+\s+"
_MEMORY = r"(?:-?[\d.]+ [KMGT]?[bB]\s+)*"
_ROW = re.compile(rf"\s*(\S.*?)\s+{_SHARE}{_TIME}{_SHARE}{_TIME * 3}{_SHARE}{_TIME * 2}{_MEMORY}(\d+)(?:\s.*)?")
_TOTAL = re.compile(r"Self (?:CUDA|GPU) time total: (\d+\.\d+[num]?s)")
_NO_KERNEL = re.compile(r"Mem(cpy|set) |ProfilerStep|Optimizer\.|nccl:|## |Torch-Compiled|aten::|cuda[A-Z]|\[memory\]")
_SHORTENED = "Some names are cut short, so kernels may be merged or not known as cuBLAS's: raise max_name_column_width."


def recognises(source: Source) -> bool:
    return any(map(_HEADER.search, cells.first_lines(source)))


def read_kernels(source: Source) -> Kernels:
    with source.open_text(cells.LIMIT, "a profiler's report") as file:
        tables = _HEADER.split(file.read().replace("\xa0", " "))[1:]  # as when it was copied from a web page
    table = next((each for each in tables if _TOTAL.search(each)), tables[0])
    lines = [line for line in table.split("Self CPU time total")[0].split("\n")[1:] if not cells.is_blank(line)]
    rows = [(x[1], _us(x[3]), _us(x[5]), int(x[8])) for line in lines if (x := _ROW.fullmatch(line[:2000]))]
    # A range of record_function has two rows: one with CPU time alone, and one that spans its kernels on the GPU.
    ranges = {name for name, cpu, gpu, _ in rows if cpu and not gpu}
    sums, listed = Totals(), 0.0
    for name, _, us, launches in (row for row in rows if row[2] and not row[1]):
        listed += us * (name.startswith("Mem") or not (name in ranges or _NO_KERNEL.match(name)))
        if name in ranges or _NO_KERNEL.match(name):
            sums.skip_transfer()
        else:
            sums.add("", name, us, launches)
    if not sums.totals:
        raise source.error("its table lists no kernel: profile with ProfilerActivity.CUDA, and print with row_limit=-1")
    notes = [*sums.notes, *([_SHORTENED] if any(each.kernel.endswith("...") for each in sums.totals) else [])]
    if len(rows) < len(lines):
        notes.append(f"Lines that are no whole rows are left out: {len(lines) - len(rows):,}.")
    if len(tables) > 1:
        notes.append(f"Of the {len(tables)} tables in the file, only the first with GPU time is read.")
    if not (total := _TOTAL.search(table)):
        notes.append("The table's last lines are missing, so it may be cut off.")
    elif (share := listed / (_us(total[1]) or listed)) < 0.99:
        notes.append(f"The rows have {share:.0%} of the GPU's time: row_limit=-1 prints the rest.")
    elif share > 1.01:
        notes.append(f"The rows have {share:.0%} of the GPU's time, so some are record_function's ranges, not kernels.")
    return Kernels(sums.totals, notes)


def _us(text: str) -> float:
    return cells.microseconds({"time": text}, "time", "us", "")
