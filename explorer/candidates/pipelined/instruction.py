"""The wgmma instruction for one tile width. Its PTX names every register, so no C++ template can write it."""

from functools import cache


@cache
def wgmma(columns: int, dtype: str, is_along_k: bool) -> tuple[str, str]:
    """Return the name and the source of a struct that multiplies fragments of X by 16 terms of Y's image."""
    name, count = f"Wgmma{columns}_{dtype}_{'k' if is_along_k else 'mn'}_major", columns // 2
    sums, x = (", ".join(f"%{i}" for i in numbers) for numbers in (range(count), range(count, count + 4)))

    def function(title: str, adds: bool) -> str:
        outputs = ", ".join(f'"{"+" if adds else "="}f"(sums[{i}])' for i in range(count))
        return (
            f"    __device__ static void {title}(float (&sums)[{count}], const unsigned *x, unsigned long long y) {{\n"
            f'        asm volatile("wgmma.mma_async.sync.aligned.m64n{columns}k16.f32.{dtype}.{dtype} "\n'
            f'            "{{{sums}}}, {{{x}}}, %{count + 4}, {adds:d}, 1, 1, {not is_along_k:d};"\n'
            f"            : {outputs}\n"
            f'            : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "l"(y));\n'
            "    }\n"
        )

    body = function("set", adds=False) + function("add", adds=True)
    return name, f"namespace explorer_kernels::pipelined {{\nstruct {name} {{\n{body}}};\n}}\n"
