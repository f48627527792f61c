"""PyTorch's own samples for its matrix products, as a program to record and to run. Needs a GPU and `expecttest`.

python -m analysis.operator_samples TYPE FILE saves the results and gradients, or holds them against a FILE that is
there, within PyTorch's own tolerances for that type.
"""

import sys
from pathlib import Path

import torch
from torch.testing._internal.common_methods_invocations import op_db

NAMES = {
    "mm",
    "bmm",
    "addmm",
    "baddbmm",
    "addbmm",
    "matmul",
    "mv",
    "addmv",
    "einsum",
    "tensordot",
    "nn.functional.linear",
}

dtype, path, results = getattr(torch, sys.argv[1]), Path(sys.argv[2]), []
torch.manual_seed(0)
for operator in op_db:
    if operator.name in NAMES and operator.supports_dtype(dtype, "cuda"):
        for sample in operator.sample_inputs("cuda", dtype, requires_grad=True):
            for each in (sample, sample.noncontiguous()):
                result = operator(each.input, *each.args, **each.kwargs)
                inputs = [x for x in (each.input, *each.args) if isinstance(x, torch.Tensor) and x.requires_grad]
                gradients = (
                    torch.autograd.grad(result, inputs, torch.ones_like(result), allow_unused=True) if inputs else ()
                )
                results += [x.detach().cpu() for x in (result, *gradients) if x is not None]
if path.exists():
    pairs = list(zip(results, torch.load(path), strict=True))
    apart = 0
    for ours, theirs in pairs:
        try:
            torch.testing.assert_close(ours, theirs, equal_nan=True)
        except AssertionError:
            apart += 1
    worst = max(((x - y).abs().max() / y.abs().max()).item() for x, y in pairs if y.any())
    same = sum(torch.equal(*pair) for pair in pairs)
    print(f"{dtype}: {len(pairs)} results, {same} with the same bits, {apart} not close; worst difference {worst:.1e}")
else:
    torch.save(results, path)
