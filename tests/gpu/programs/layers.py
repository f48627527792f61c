"""GEMMs of several types and epilogues on random data, some in place. It prints a digest of their first results."""

import hashlib

import torch

torch.manual_seed(0)
digest = hashlib.sha256()
for dtype in (torch.bfloat16, torch.float16, torch.float32, torch.float64, torch.complex64):
    x, w, bias, c = (torch.randn(x, dtype=dtype, device="cuda") for x in ((300, 1001), (200, 1001), 200, (300, 200)))
    x[7, 3] = torch.inf
    for step in range(40):
        results = [x @ w.T, c.clone().addmm_(x, w.T, beta=0.5, alpha=-2), x.view(3, 100, -1) @ x.view(3, 100, -1).mH]
        if not dtype.is_complex:
            results += [torch.addmm(bias, x, w.T), torch._addmm_activation(bias, x, w.T, use_gelu=True)]
        for result in results if step == 0 else ():
            digest.update(result.flatten().view(torch.uint8).cpu().numpy())
print(digest.hexdigest())
