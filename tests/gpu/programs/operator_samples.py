"""PyTorch's own samples for its matrix products in f64, as a program to record and to run. Needs `expecttest`.

python operator_samples.py FILE saves the results and gradients. If FILE is there, it compares with those instead.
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

dtype, path, results = torch.float64, Path(sys.argv[1]), []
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
    torch.testing.assert_close(results, torch.load(path), equal_nan=True)
    print(len(results))
else:
    torch.save(results, path)
