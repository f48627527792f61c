// D as a sum of a few outer products, where writing it takes the time. A thread keeps its rows of op(A) in registers, and
// walks along the columns of op(B), which lie in shared memory. Each result goes straight to D.

namespace explorer_kernels::outer {

// P::down threads lie along m, each with P::runs runs of P::run neighbouring rows, and P::across along a block's columns.
template <typename P>
__device__ void run(const void *given_a, const void *given_b, const void *given_c, const void *bias, void *given_d, const Scalars &scalars,
                    long long m, long long n, long long lda, long long ldb, long long ldd, long long stride_a, long long stride_b,
                    long long stride_d) {
    using In = typename P::In;
    using Sum = typename In::Sum;
    using Outs = Run<typename P::Out, P::run>;
    constexpr int span = P::down * P::run, a_word = 16 / sizeof(Sum), pitch = ceil_div(P::k, a_word) * a_word;
    __shared__ __align__(16) Sum of_b[P::columns][pitch];

    const unsigned tiles_m = ((unsigned)m - 1) / (span * P::runs) + 1, tiles_n = ((unsigned)n - 1) / P::columns + 1;
    const unsigned entry = blockIdx.x / tiles_m / tiles_n;
    const long long top = blockIdx.x % tiles_m * (span * P::runs) + threadIdx.x % P::down * P::run;
    const long long left = blockIdx.x / tiles_m % tiles_n * P::columns;
    const int width = min((long long)P::columns, n - left);
    const auto value = [](const In *at, bool conjugates) { return conjugates ? conjugate(at->get()) : at->get(); };

    const In *a = (const In *)given_a + entry * stride_a, *b = (const In *)given_b + entry * stride_b;
    Sum of_a[P::runs][P::run][P::k];
#pragma unroll
    for (int i = 0; i < P::runs; i++) {
        const long long first = min(top + i * span, m - P::run);
#pragma unroll
        for (int p = 0; p < P::k; p++) {
            Run<In, P::run> terms;
            if constexpr (P::a_has_runs) terms = *(const Run<In, P::run> *)(a + p * lda + first);
#pragma unroll
            for (int row = 0; row < P::run; row++)
                of_a[i][row][p] = value(P::a_has_runs ? terms.at + row : a + (P::a_is_along_k ? (first + row) * lda + p : p * lda + first + row), P::a_conjugates);
        }
    }
#pragma unroll 4
    for (int at = threadIdx.x; at < P::columns * P::k; at += P::down * P::across) {
        const int column = P::b_is_along_k ? at / P::k : at % P::columns, p = P::b_is_along_k ? at % P::k : at / P::columns;
        if (column < width) of_b[column][p] = value(b + (P::b_is_along_k ? (left + column) * ldb + p : p * ldb + left + column), P::b_conjugates);
    }
    __syncthreads();

    const typename P::Factors factors(scalars);
    const int lane = threadIdx.x / P::down;
    long long to = entry * stride_d + (left + lane) * ldd + top;
#pragma unroll 2
    for (int column = lane; column < width; column += P::across, to += P::across * ldd) {
        Outs outs[P::runs];
#pragma unroll
        for (int i = 0; i < P::runs; i++)
            if (factors.adds && top + i * span < m) outs[i] = *(const Outs *)((const typename P::Out *)given_c + to + i * span);
        Sum sums[P::runs][P::run] = {};
#pragma unroll
        for (int first = 0; first < P::k; first += a_word) {
            const auto terms = *(const Run<Sum, a_word> *)(of_b[column] + first);
#pragma unroll
            for (int p = 0; p < a_word && first + p < P::k; p++)
#pragma unroll
                for (int i = 0; i < P::runs * P::run; i++) add_product(sums[i / P::run][i % P::run], of_a[i / P::run][i % P::run][first + p], terms.at[p]);
        }
#pragma unroll
        for (int i = 0; i < P::runs; i++) {
            if (top + i * span >= m) continue;
#pragma unroll
            for (int row = 0; row < P::run; row++) outs[i].at[row] = result<P>(factors, sums[i][row], outs[i].at[row], bias, top + i * span + row);
            *(Outs *)((typename P::Out *)given_d + to + i * span) = outs[i];
        }
    }
}

}  // namespace explorer_kernels::outer
