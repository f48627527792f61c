// The last step of a recipe: D = activation(alpha X + beta C + bias), where X is the sum of some partial products.

namespace explorer_kernels::finish {

// A thread takes P::run neighbouring rows, which are an aligned word of each operand. X may be D itself.
template <typename P> __device__ void run(const void *x, const void *c, const void *bias, void *d, const Scalars &scalars) {
    using Out = typename P::Out;
    using Sum = typename Out::Sum;
    constexpr long long down = P::m / P::run;
    const long long at = (long long)blockIdx.x * P::threads + threadIdx.x;
    if (at >= down * P::n * P::batch) return;
    const long long row = at % down * P::run, col = at / down % P::n, entry = at / down / P::n;
    const auto *from = (const typename P::In *)x + entry * P::stride_x + col * P::ld_x + row;
    const long long to = entry * P::stride_d + col * P::ld_d + row;

    Sum sums[P::run] = {};
#pragma unroll 8
    for (long long part = 0; part < P::parts; part++) {
        const auto terms = *(const Run<typename P::In, P::run> *)(from + part * P::part_stride);
#pragma unroll
        for (int i = 0; i < P::run; i++) add(sums[i], terms.at[i].get());
    }
    Run<Out, P::run> out;
    if constexpr (P::scaled) {
        const typename P::Factors factors(scalars);
        if (factors.adds) out = *(const Run<Out, P::run> *)((const Out *)c + to);
#pragma unroll
        for (int i = 0; i < P::run; i++) sums[i] = factors.apply(sums[i], out.at[i]);
    }
#pragma unroll
    for (int i = 0; i < P::run; i++) out.at[i].set(P::Epilogue::apply(sums[i], bias, row + i));
    *(Run<Out, P::run> *)((Out *)d + to) = out;
}

}  // namespace explorer_kernels::finish
