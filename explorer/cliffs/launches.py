"""How two calls of the same kernels are launched differently."""

from collections.abc import Sequence

from explorer.model.measurements import Launch
from explorer.model.problem import CHUNK
from explorer.model.run import Key, Run


def launches_at(run: Run, key: Key) -> tuple[Launch, ...]:
    """Return the point's launches, which are none if it was not traced."""
    trace = run.traces.get(key)
    return (trace.traced or trace.probed or ()) if trace else ()


def change(before: Sequence[Launch], after: Sequence[Launch], batch: int) -> str:
    """Describe how one problem's launches differ, if they do. The grid's z counts the batch and splits of k."""
    if [each.kernel for each in before] != [each.kernel for each in after]:
        return f"{len(after)} launches in place of {len(before)}"
    for old, new in zip(before, after, strict=True):
        if old.grid[2] != new.grid[2] and not (old.grid[2] % batch or new.grid[2] % batch):
            was, parts = old.grid[2] // batch, new.grid[2] // batch
            now = f"k is now split in {parts}" if parts > 1 else "k is no longer split"
            return (
                now
                + (f", not {was}" if min(was, parts) > 1 else "")
                + f" (the grid's z went from {old.grid[2]} to {new.grid[2]})"
            )
        for name, ours, theirs in (("grid", old.grid, new.grid), ("block", old.block, new.block)):
            if ours != theirs:
                return f"the {name} went from {'×'.join(map(str, ours))} to {'×'.join(map(str, theirs))}"
        if (old.shared_bytes, old.registers) != (new.shared_bytes, new.registers):
            return "it was compiled anew, with other shared memory or registers"
    return ""


def differ_beyond_size(before: Sequence[Launch], after: Sequence[Launch], batches: tuple[int, int]) -> bool:
    """Return whether launches at two sizes differ in more than their grids' x and y, which follow the size."""
    pairs = zip(before, after, strict=False)
    return any(
        old.block != new.block or (old.grid[2] != new.grid[2] and old.grid[2] * batches[1] != new.grid[2] * batches[0])
        for old, new in pairs
        if old.kernel == new.kernel and max(batches) <= CHUNK
    )
