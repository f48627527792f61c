// Many small matrix products at the speed of memory. All sizes are known when this is compiled, but the batch count.
//
// A block copies a group of whole matrices into shared memory, multiplies them there, and copies the results out. The
// copies are as wide as the operands allow. Several blocks share an SM, so one's loads overlap another's arithmetic.

namespace small_gemm {

__device__ constexpr int ceil_div(int x, int by) { return (x + by - 1) / by; }

// Element types. `Sum` is what products are added up in.

template <typename Real> struct Plain {
    using Sum = Real;
    Real value;
    __device__ Sum get() const { return value; }
    __device__ void set(Sum sum) { value = sum; }
};

template <typename Real> struct alignas(2 * sizeof(Real)) Complex {
    using Sum = Complex;
    Real re, im;
    __device__ Sum get() const { return *this; }
    __device__ void set(Sum sum) { *this = sum; }
};

struct Half {
    using Sum = float;
    unsigned short bits;
    __device__ float get() const {
        float sum;
        asm("cvt.f32.f16 %0, %1;" : "=f"(sum) : "h"(bits));
        return sum;
    }
    __device__ void set(float sum) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(sum)); }
};

struct BFloat {
    using Sum = float;
    unsigned short bits;
    __device__ float get() const { return __uint_as_float((unsigned)bits << 16); }
    __device__ void set(float sum) {
#if __CUDA_ARCH__ >= 800
        asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(sum));
#else
        const unsigned wide = __float_as_uint(sum);
        bits = sum != sum ? 0x7fff : (wide + 0x7fff + (wide >> 16 & 1)) >> 16;
#endif
    }
};

// Arithmetic. That of f32 is spelled in PTX, since CuPy's compiler flags would flush the subnormal numbers that cuBLAS keeps.

__device__ inline double fused(double a, double b, double c) { return fma(a, b, c); }
__device__ inline float fused(float a, float b, float c) {
    asm("fma.rn.f32 %0, %1, %2, %0;" : "+f"(c) : "f"(a), "f"(b));
    return c;
}

__device__ inline double negated(double x) { return -x; }
__device__ inline float negated(float x) {
    asm("neg.f32 %0, %0;" : "+f"(x));
    return x;
}

template <typename Real> __device__ void convert(Real &to, Real from) { to = from; }
__device__ inline void convert(double &to, float from) { asm("cvt.f64.f32 %0, %1;" : "=d"(to) : "f"(from)); }
__device__ inline void convert(float &to, double from) { asm("cvt.rn.f32.f64 %0, %1;" : "=f"(to) : "d"(from)); }

template <typename Real> __device__ double widened(Real x) {
    double wide;
    convert(wide, x);
    return wide;
}
template <typename Real> __device__ Complex<double> widened(Complex<Real> x) { return {widened(x.re), widened(x.im)}; }

template <typename Real> __device__ Real conjugate(Real x) { return x; }
template <typename Real> __device__ Complex<Real> conjugate(Complex<Real> x) { return {x.re, negated(x.im)}; }

template <typename Real> __device__ Real add_scaled(Real sum, Real x, double by) { return fused(x, Real(by), sum); }
template <typename Real> __device__ Complex<Real> add_scaled(Complex<Real> sum, Complex<Real> x, double by) {
    return {add_scaled(sum.re, x.re, by), add_scaled(sum.im, x.im, by)};
}

template <typename Real> __device__ void add_product(Real &sum, Real a, Real b) { sum = fused(a, b, sum); }
template <typename Real> __device__ void add_product(Complex<Real> &sum, Complex<Real> a, Complex<Real> b) {
    sum.re = fused(negated(a.im), b.im, fused(a.re, b.re, sum.re));
    sum.im = fused(a.im, b.re, fused(a.re, b.im, sum.im));
}

// Copies of 2 to 16 bytes.

template <int Bytes> struct Word;
template <> struct Word<2> { using Type = unsigned short; };
template <> struct Word<4> { using Type = unsigned; };
template <> struct Word<8> { using Type = uint2; };
template <> struct Word<16> { using Type = uint4; };

template <int Bytes> __device__ void copy(void *to, const void *from) {
    *(typename Word<Bytes>::Type *)to = *(const typename Word<Bytes>::Type *)from;
}

// Asynchronous where the GPU can: all of a block's loads are then in flight at once, and take no registers.
template <int Bytes> __device__ void fetch(void *shared, const void *global) {
#if __CUDA_ARCH__ >= 800
    if constexpr (Bytes >= 4) {
        const unsigned to = (unsigned)__cvta_generic_to_shared(shared);
        if constexpr (Bytes == 16)
            asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(global) : "memory");
        else
            asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(to), "l"(global), "n"(Bytes) : "memory");
    } else
#endif
        copy<Bytes>(shared, global);
}

__device__ inline void await_fetches() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
    __syncthreads();
}

// One operand of a block: how it lies in global memory (column-major; a Stride of 0 if the batch shares it; behind an
// array of pointers if Indirect), and in shared memory (from byte Offset, its columns Pitch elements apart). Op is N, T
// or C. Every word of Width bytes is aligned. With a Line, a dense group is staged as far past a multiple of Line bytes
// as it lies in global memory, so that it moves in aligned 16-byte words wherever it begins.
template <typename Element, char Op, int Rows, int Cols, long long Ld, long long Stride, bool Indirect, int Width,
          int Pitch, int Offset, int Line = 0>
struct Operand {
    using Type = Element;
    static constexpr bool shared_by_all = Stride == 0;
    static constexpr bool dense = Ld == Rows && Stride == Rows * Cols && !Indirect;
    static constexpr bool rows_are_adjacent = Op == 'N';

    // The largest power of two that divides `length`, and of which so many elements are an aligned word in each column.
    __device__ static constexpr int aligned_run(int length) {
        const int bits = length | Pitch | (Line ? Width : 16) / sizeof(Element);
        return bits & -bits;
    }

    char *memory;
    const void *data;
    long long first;  // the group's first batch entry

    __device__ Element *group() const { return (Element *)data + first * Stride; }
    __device__ int skew() const { return Line ? (unsigned long long)group() & (Line - Width) : 0; }
    __device__ Element *staged(int matrix) const {
        return (Element *)(memory + Offset + skew()) + (shared_by_all ? 0 : matrix * Cols * Pitch);
    }

    // Of op(X).
    __device__ static int index(int row, int col) { return Op == 'N' ? col * Pitch + row : row * Pitch + col; }
    __device__ static typename Element::Sum value(const Element *matrix, int row, int col) {
        return Op == 'C' ? conjugate(matrix[index(row, col)].get()) : matrix[index(row, col)].get();
    }

    // Moves `count` matrices into shared memory or out of it. For a whole group, most bounds are known when compiling.
    template <bool In, int Group, int Threads> __device__ void move(int count, long long batch) const {
        constexpr int most = (shared_by_all ? 1 : Group) * Rows * Cols, word = 16 / sizeof(Element);
        // Between other groups, reading their share of the first and last word is cheaper than reading single elements.
        const bool inner = In && Line && first * Stride >= word && (batch - first - count) * Stride >= word;
        if (shared_by_all || (In && Line ? inner : count == Group))
            move_elements<In, In && Line, most, Threads>(most);
        else
            move_elements<In, false, most, Threads>(count * Rows * Cols);
    }

    template <bool In, bool WholeWords, int Most, int Threads> __device__ __forceinline__ void move_elements(int elements) const {
        constexpr int size = sizeof(Element), bytes = Line ? 16 : Width, step = bytes / size, slack = WholeWords ? step - 1 : 0;
        const int lead = skew() / size;
#pragma unroll 4
        for (int start = 0; start < Most + Line / size; start += Threads * step) {
            const int e = start + ((int)threadIdx.x * step - lead);
            if ((!Line || e + slack >= 0) && e + step - slack <= elements) move_one<In, bytes>(e);
        }
        if constexpr (step > 1 && !WholeWords) {  // the elements before the first word, and those past the last
            const int head = -lead & (step - 1), tail = max((lead + elements) / step * step - lead, head);
            const int e = (int)threadIdx.x < head ? threadIdx.x : tail + threadIdx.x - head;
            if (e < elements) move_one<In, size>(e);
        }
    }

    // Has a later block's matrices brought into the L2. Where the arithmetic is long, few blocks are loading at any
    // moment, and shared memory alone cannot keep enough bytes on their way.
    template <int Group, int Threads> __device__ void prefetch(long long ahead) const {
        if constexpr (dense) {
            constexpr int bytes = Group * Stride * sizeof(Element) / 16 * 16;
            const unsigned long long start = (unsigned long long)(group() + ahead * Stride) / 16 * 16;
#if __CUDA_ARCH__ >= 900
            if (bytes > 0 && threadIdx.x == 0)
                asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(start), "r"(bytes));
#else
            for (int at = 32 * threadIdx.x; at < bytes; at += 32 * Threads)
                asm volatile("prefetch.global.L2 [%0];" ::"l"(start + at));
#endif
        }
    }

    template <bool In, int Bytes> __device__ void move_one(int e) const {
        const unsigned column = (unsigned)e / Rows, matrix = column / Cols;
        Element *start = Indirect ? ((Element *const *)data)[first + matrix] : group() + matrix * Stride;
        Element *global = dense ? group() + e : start + column % Cols * Ld + (unsigned)e % Rows;
        Element *shared = staged(0) + e + column * (Pitch - Rows);
        if constexpr (In)
            fetch<Bytes>(shared, global);
        else
            copy<Bytes>(global, shared);
    }
};

// P holds the operands' types A, B and C, the sizes, alpha and beta, and the settings.
template <typename P> struct Block {
    typename P::A a;
    typename P::B b;
    typename P::C c;
    int count;  // of matrices; the last block may have fewer than P::group
};

template <typename P, typename Sum> __device__ void finish(typename P::C::Type &out, Sum sum) {
    if constexpr (P::alpha != 1) sum = add_scaled(Sum{}, sum, P::alpha);
    if constexpr (P::beta != 0) sum = add_scaled(sum, out.get(), P::beta);
    out.set(sum);
}

// A thread takes TileM×TileN outputs. They are spread over the matrix, so that neighbouring threads touch neighbouring
// elements. Where a tile overhangs, it repeats the last row or column and stores nothing.
template <typename P, int TileM, int TileN> __device__ void multiply_by_threads(const Block<P> &block) {
    using Sum = typename P::A::Type::Sum;
    constexpr int down = ceil_div(P::m, TileM), across = ceil_div(P::n, TileN);
    constexpr int unrolled = P::k * TileM * TileN * sizeof(Sum) <= 2048 ? P::k : 4;
    for (int tile = threadIdx.x; tile < block.count * down * across; tile += P::threads) {
        const int matrix = tile / (down * across), row = tile % down, col = tile / down % across;
        const auto *a = block.a.staged(matrix), *b = block.b.staged(matrix);
        Sum sums[TileM][TileN] = {};
#pragma unroll unrolled
        for (int p = 0; p < P::k; p++) {
            Sum x[TileM], y[TileN];
#pragma unroll
            for (int i = 0; i < TileM; i++)
                x[i] = P::A::value(a, (i + 1) * down <= P::m ? row + i * down : min(row + i * down, P::m - 1), p);
#pragma unroll
            for (int j = 0; j < TileN; j++)
                y[j] = P::B::value(b, p, (j + 1) * across <= P::n ? col + j * across : min(col + j * across, P::n - 1));
#pragma unroll
            for (int i = 0; i < TileM * TileN; i++) add_product(sums[i % TileM][i / TileM], x[i % TileM], y[i / TileM]);
        }
#pragma unroll
        for (int i = 0; i < TileM * TileN; i++) {
            const int r = row + i % TileM * down, c = col + i / TileM * across;
            if (r < P::m && c < P::n) finish<P>(block.c.staged(matrix)[P::C::index(r, c)], sums[i % TileM][i / TileM]);
        }
    }
}

#if __CUDA_ARCH__ >= 800
// Tensor cores, for sizes whose arithmetic or reads of shared memory would outlast their loads. 16-bit types are summed
// in f32, and all others in f64, which rounds nothing that f32 would keep. One `mma` adds to 16×8 real outputs, or to
// 8×8 complex ones; `a` has a lane's terms for each 8 rows.

__device__ inline void mma(float (&sum)[4], const unsigned *a, unsigned b, const Half *) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
        : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3]) : "r"(a[0]), "r"(a[1]), "r"(b));
}

__device__ inline void mma(float (&sum)[4], const unsigned *a, unsigned b, const BFloat *) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
        : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3]) : "r"(a[0]), "r"(a[1]), "r"(b));
}

__device__ inline void mma(double (&sum)[4], const double *a, double b, const void *) {
#if __CUDA_ARCH__ >= 900
    asm("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
        : "+d"(sum[0]), "+d"(sum[1]), "+d"(sum[2]), "+d"(sum[3]) : "d"(a[0]), "d"(a[1]), "d"(b));
#else
#pragma unroll
    for (int half = 0; half < 2; half++)
        asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%3}, {%0,%1};"
            : "+d"(sum[2 * half]), "+d"(sum[2 * half + 1]) : "d"(a[half]), "d"(b));
#endif
}

// The upper 8 rows sum the real parts, and the lower 8 the imaginary ones.
__device__ inline void mma(double (&sum)[4], const Complex<double> *a, Complex<double> b, const void *) {
    const double by_re[] = {a->re, a->im}, by_im[] = {-a->im, a->re};
    mma(sum, by_re, b.re, a);
    mma(sum, by_im, b.im, a);
}

template <typename Terms> struct Summed { using In = double; };
template <> struct Summed<unsigned> { using In = float; };

template <typename Wide, typename Real> __device__ void take(Real &out, const Wide *sum) { convert(out, sum[0]); }
template <typename Real> __device__ void take(Complex<Real> &out, const double *sum) {
    convert(out.re, sum[0]);
    convert(out.im, sum[2]);
}

// A lane's terms from p on, for line `line` of Lines: a row of op(A) or a column of op(B). Two 16-bit elements in a word,
// or one of any other type in f64. Zero outside the matrix.
template <typename X, bool IsA, int Lines, int K> __device__ auto terms(const typename X::Type *matrix, int line, int p) {
    const bool inside = line < Lines && p < K;
    if constexpr (sizeof(typename X::Type) > 2) {
        return widened(inside ? X::value(matrix, IsA ? line : p, IsA ? p : line) : typename X::Type::Sum{});
    } else {
        const auto at = [&](int p) { return matrix + (IsA ? X::index(line, p) : X::index(p, line)); };
        if (!inside) return 0u;
        if constexpr (IsA != X::rows_are_adjacent && X::aligned_run(K) > 1) return *(const unsigned *)at(p);
        return at(p)->bits | (p + 1 < K ? (unsigned)at(p + 1)->bits << 16 : 0);
    }
}

// A lane's outputs in one column. Neighbouring rows are stored in words, which the compiler would not do for 16-bit types.
template <typename P, typename Row, typename Sum, int Count>
__device__ void finish_column(typename P::C::Type *column, Row row, const Sum (&sums)[Count]) {
    using Element = typename P::C::Type;
    constexpr int most = P::tile_n & 4 && sizeof(Element) == 2 ? P::C::aligned_run(Count | P::m) : 1;
    struct alignas(most * sizeof(Element)) Run { Element rows[most]; };
#pragma unroll
    for (int i = 0; i < Count; i += most) {
        if (row(i) >= P::m) continue;
        Run &there = *(Run *)(column + row(i)), run;
        if constexpr (P::beta != 0) run = there;
#pragma unroll
        for (int r = 0; r < most; r++) finish<P>(run.rows[r], sums[i + r]);
        there = run;
    }
}

// A warp takes a matrix, or a part of one if the block has several warps for each.
// Which terms, columns and rows a lane holds is free, so long as A, B and C agree. Bits 0, 1 and 2 of tile_n give each
// lane a run of neighbours along k, n and m, which changes the banks that the lanes meet in, and may widen their reads.
template <typename P> __device__ void multiply_by_warps(const Block<P> &block) {
    using Element = typename P::A::Type;
    using Terms = decltype(terms<typename P::A, true, P::m, P::k>(nullptr, 0, 0));
    using Wide = typename Summed<Terms>::In;
    constexpr int halves = sizeof(Terms) > sizeof(Wide) ? 1 : 2, held = sizeof(Element) == 2 ? 2 : 1;
    constexpr int warps = P::threads / 32, parts = warps < P::group ? 1 : warps / P::group;
    constexpr int parts_m = parts >= 4 && parts % 2 == 0 && P::m > 8 * halves ? 2 : 1, parts_n = parts / parts_m;
    constexpr int down = ceil_div(P::m, 8 * halves * parts_m), across = ceil_div(P::n, 8 * parts_n);
    constexpr int steps = ceil_div(P::k, 4 * held);
    const int line = threadIdx.x % 32 / 4, place = threadIdx.x % 4;  // of a lane in each fragment
    for (int task = threadIdx.x / 32; task < block.count * parts; task += warps) {
        const int matrix = task / parts, top = task % parts_m * down * 8 * halves, left = task / parts_m % parts_n * across;
        const auto row = [&](int i) { return top + (P::tile_n & 4 ? line * halves * down + i : 8 * i + line); };
        const auto column = [&](int j, int within) {
            return P::tile_n & 2 ? within * across * parts_n + left + j : 8 * (left + j) + within;
        };
        const auto *a = block.a.staged(matrix), *b = block.b.staged(matrix);
        Wide sums[down][across][4] = {};
#pragma unroll
        for (int step = 0; step < steps; step++) {
            const int p = held * (P::tile_n & 1 ? place * steps + step : 4 * step + place);
            Terms x[halves * down], y[across];
#pragma unroll
            for (int i = 0; i < halves * down; i++) x[i] = terms<typename P::A, true, P::m, P::k>(a, row(i), p);
#pragma unroll
            for (int j = 0; j < across; j++) y[j] = terms<typename P::B, false, P::n, P::k>(b, column(j, line), p);
#pragma unroll
            for (int i = 0; i < down * across; i++) mma(sums[i % down][i / down], x + i % down * halves, y[i / down], a);
        }
#pragma unroll
        for (int j = 0; j < 2 * across; j++) {
            typename Element::Sum run[halves * down];
#pragma unroll
            for (int i = 0; i < halves * down; i++) take(run[i], sums[i / halves][j / 2] + i % halves * 2 + j % 2);
            const int c = column(j / 2, 2 * place + j % 2);
            if (c < P::n) finish_column<P>(block.c.staged(matrix) + P::C::index(0, c), row, run);
        }
    }
}
#else
template <typename P> __device__ void multiply_by_warps(const Block<P> &block) { multiply_by_threads<P, 4, 4>(block); }
#endif

template <typename P> __device__ void run(const void *a, const void *b, void *c, long long batch) {
    extern __shared__ __align__(128) uint4 words[];
    char *memory = (char *)words;
    __builtin_assume(threadIdx.x < P::threads);
    const long long first = (long long)blockIdx.x * P::group;
    const int count = batch - first < P::group ? batch - first : P::group;
    const Block<P> block{{memory, a, first}, {memory, b, first}, {memory, c, first}, count};

    block.a.template move<true, P::group, P::threads>(count, batch);
    block.b.template move<true, P::group, P::threads>(count, batch);
    if constexpr (P::beta != 0) block.c.template move<true, P::group, P::threads>(count, batch);
    if (P::ahead > 0 && first + P::ahead + P::group <= batch) {
        block.a.template prefetch<P::group, P::threads>(P::ahead);
        block.b.template prefetch<P::group, P::threads>(P::ahead);
    }
    await_fetches();
    if constexpr (P::tile_m == 0)
        multiply_by_warps<P>(block);
    else
        multiply_by_threads<P, P::tile_m, P::tile_n>(block);
    __syncthreads();
    block.c.template move<false, P::group, P::threads>(count, batch);
}

}  // namespace small_gemm
