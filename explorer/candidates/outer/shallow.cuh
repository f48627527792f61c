// The outer-product kernel's design on the f64 tensor cores, for a k that is too long for plain multiply-adds. A warp
// keeps its rows of op(A) in registers, and walks along the block's columns of op(B), eight at a time.

namespace explorer_kernels::shallow {

// P::down warps lie along m, each with P::rows rows, and P::across along the block's P::columns columns.
template <typename P>
__device__ void run(const void *given_a, const void *given_b, const void *given_c, const void *bias, void *given_d, const Scalars &scalars,
                    long long m, long long n, long long lda, long long ldb, long long ldd, long long stride_a, long long stride_b,
                    long long stride_d) {
    using In = typename P::In;
    using Out = typename P::Out;
    using Sum = typename In::Sum;
    using Term = decltype(widened(Sum{}));
    constexpr int halves = sizeof(Term) == 8 ? 2 : 1, eights = P::rows / 8, steps = ceil_div(P::k, 4), threads = 32 * P::down * P::across;
    // With these pitches, the lanes of one instruction fall on different banks.
    constexpr int b_pitch = 4 * (steps | 1), d_pitch = P::rows + 2;
    __shared__ __align__(16) In of_b[P::columns][b_pitch];
    __shared__ Sum of_d[P::down * P::across][8][d_pitch];

    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32, line = lane / 4, place = lane % 4;
    const unsigned tiles_m = ((unsigned)m - 1) / (P::down * P::rows) + 1, tiles_n = ((unsigned)n - 1) / P::columns + 1;
    const unsigned entry = blockIdx.x / tiles_m / tiles_n;
    const long long top = (blockIdx.x % tiles_m * P::down + warp % P::down) * P::rows, left = blockIdx.x / tiles_m % tiles_n * P::columns;
    const int height = m - top, width = min((long long)P::columns, n - left);
    const In *a = (const In *)given_a + entry * stride_a, *b = (const In *)given_b + entry * stride_b;
    const auto term = [](In x, bool conjugates) { return widened(conjugates ? conjugate(x.get()) : x.get()); };

    // Sixteen lanes take a line of B as it lies in memory.
    constexpr int lines = P::b_is_along_k ? P::columns : 4 * steps, length = P::b_is_along_k ? 4 * steps : P::columns;
    b += (P::b_is_along_k ? left * ldb : left) + threadIdx.x / 16 * ldb + threadIdx.x % 16;
#pragma unroll 2
    for (int across = threadIdx.x / 16; across < lines; across += threads / 16, b += threads / 16 * ldb)
#pragma unroll
        for (int start = 0; start < length; start += 16) {
            const int along = start + threadIdx.x % 16, column = P::b_is_along_k ? across : along, p = P::b_is_along_k ? along : across;
            if (column < width && p < P::k) fetch<sizeof(In)>(&of_b[column][p], b + start);
            else if (along < length) of_b[column][p] = In{};
        }
    Term of_a[steps][eights];
#pragma unroll
    for (int i = 0; i < eights; i++) {
        const long long row = min(top + 8 * i + line, m - 1), a_step = P::a_is_along_k ? 1 : lda;
        const In *own = a + (P::a_is_along_k ? row * lda : row) + place * a_step;
#pragma unroll
        for (int step = 0; step < steps; step++)
            of_a[step][i] = term(4 * step + place < P::k ? own[4 * step * a_step] : In{}, P::a_conjugates);
    }
    await_fetches();
    if (height <= 0) return;

    const typename P::Factors factors(scalars);
    const int own_row = lane % P::rows, own_column = lane / P::rows, own_first = warp / P::down * 8;
    const long long corner = entry * stride_d + (left + own_first + own_column) * ldd + top + own_row, onward = 8 * P::across * ldd;
    const Out *c = (const Out *)given_c + corner;
    Out *d = (Out *)given_d + corner;
#pragma unroll 1
    for (int first = own_first; first < width; first += 8 * P::across, c += onward, d += onward) {
        double sums[eights / halves][4] = {};
#pragma unroll
        for (int step = 0; step < steps; step++) {
            const Term y = term(of_b[first + line][4 * step + place], P::b_conjugates);
#pragma unroll
            for (int i = 0; i < eights / halves; i++) mma(sums[i], of_a[step] + i * halves, y, nullptr);
        }
        // The results pass through shared memory, so that a warp's store has neighbouring rows.
#pragma unroll
        for (int i = 0; i < 2 * eights; i++)
            take(of_d[warp][2 * place + i % 2][i / 2 * 8 + line], sums[i / 2 / halves] + i / 2 % halves * 2 + i % 2);
        __syncwarp();
        // C may be D, so its loads overlap only if they all come before the stores.
        Out outs[P::rows / 4];
#pragma unroll
        for (int pass = 0; pass < 3; pass++)
#pragma unroll
            for (int i = 0; i < P::rows / 4; i++) {
                const int down = 32 * i % P::rows, across = 32 * i / P::rows, row = own_row + down, column = own_column + across;
                const bool exists = row < height && first + column < width;
                if (pass == 0 && factors.adds && exists) outs[i] = c[across * ldd + down];
                if (pass == 1) outs[i] = result<P>(factors, of_d[warp][column][row], outs[i], bias, top + min(row, height - 1));
                if (pass == 2 && exists) d[across * ldd + down] = outs[i];
            }
        __syncwarp();
    }
}

}  // namespace explorer_kernels::shallow
