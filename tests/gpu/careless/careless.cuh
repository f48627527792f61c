// A packed f32 NN GEMM in one block, with alpha 1 and beta 0. It takes a zero in B for the end of its column.
namespace explorer_kernels::careless {

template <typename P> __device__ void run(const float *a, const float *b, float *d) {
    const int row = threadIdx.x % P::m, col = threadIdx.x / P::m;
    float sum = 0;
    for (int p = 0; p < P::k && b[col * P::k + p] != 0; p++) sum += a[p * P::m + row] * b[col * P::k + p];
    d[threadIdx.x] = sum;
}

}  // namespace explorer_kernels::careless
