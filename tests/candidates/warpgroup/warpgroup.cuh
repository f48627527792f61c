// One 64×8×16 GEMM of bf16 into f32, TN and packed, as a single wgmma instruction of one warpgroup.
namespace explorer_kernels::warpgroup {

template <typename P> __device__ void run(const void *a, const void *b, void *d) {
    // Without a swizzle, B lies as two core matrices along k, each of 8 rows of 16 bytes.
    __shared__ __align__(128) uint4 tile[2][8];
    const int thread = threadIdx.x, row = thread / 32 * 16 + thread % 32 / 4, pair = thread % 4;
    if (thread < 16) tile[thread % 2][thread / 2] = static_cast<const uint4 *>(b)[thread];
    asm volatile("fence.proxy.async;" ::: "memory");
    __syncthreads();
    const unsigned long long core = 128 >> 4, start = (__cvta_generic_to_shared(tile) & 0x3ffff) >> 4;
    const unsigned *pairs = static_cast<const unsigned *>(a) + 8 * row + pair;
    float sums[4] = {};
    asm volatile("wgmma.fence.sync.aligned;\n"
                 "wgmma.mma_async.sync.aligned.m64n8k16.f32.bf16.bf16 {%0,%1,%2,%3}, {%4,%5,%6,%7}, %8, 1, 1, 1, 0;\n"
                 "wgmma.commit_group.sync.aligned;\n"
                 "wgmma.wait_group.sync.aligned 0;"
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
                 : "r"(pairs[0]), "r"(pairs[64]), "r"(pairs[4]), "r"(pairs[68]), "l"(start | core << 16 | core << 32)
                 : "memory");
    for (int i = 0; i < 4; ++i) static_cast<float *>(d)[(2 * pair + i % 2) * 64 + row + i / 2 * 8] = sums[i];
}

}  // namespace explorer_kernels::warpgroup
