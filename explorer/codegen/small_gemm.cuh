// Many small matrix products at the speed of memory. All sizes are known when this is compiled, but the batch count.
//
// A block copies a group of whole matrices into shared memory, multiplies them there, and copies the results out. The
// copies are as wide as the operands allow. Several blocks share an SM, so one's loads overlap another's arithmetic.

namespace small_gemm {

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

template <typename Real> __device__ void add_product(Real &sum, Real a, Real b) { sum += a * b; }
template <typename Real> __device__ void add_product(Complex<Real> &sum, Complex<Real> a, Complex<Real> b) {
    sum.re = fma(-a.im, b.im, fma(a.re, b.re, sum.re));
    sum.im = fma(a.im, b.re, fma(a.re, b.im, sum.im));
}

template <typename Real> __device__ Real conjugate(Real x) { return x; }
template <typename Real> __device__ Complex<Real> conjugate(Complex<Real> x) { return {x.re, -x.im}; }

template <typename Real> __device__ Real scaled(Real x, double by) { return x * Real(by); }
template <typename Real> __device__ Complex<Real> scaled(Complex<Real> x, double by) {
    return {x.re * Real(by), x.im * Real(by)};
}

template <typename Real> __device__ Real plus(Real x, Real y) { return x + y; }
template <typename Real> __device__ Complex<Real> plus(Complex<Real> x, Complex<Real> y) {
    return {x.re + y.re, x.im + y.im};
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

// One operand: how it lies in global memory (column-major; a Stride of 0 if the batch shares it; behind an array of
// pointers if Indirect), and in shared memory (from byte Offset, its columns Pitch elements apart). Op is N, T or C.
template <typename Element, char Op, int Rows, int Cols, long long Ld, long long Stride, bool Indirect, int Width,
          int Pitch, int Offset>
struct Operand {
    using Type = Element;
    static constexpr bool shared_by_all = Stride == 0;
    static constexpr bool dense = Ld == Rows && Stride == Rows * Cols && !Indirect;
    static constexpr bool rows_are_adjacent = Op == 'N';
    static constexpr bool pairs_are_aligned = Pitch % 2 == 0;

    __device__ static Element *staged(char *memory, int matrix) {
        return (Element *)(memory + Offset) + (shared_by_all ? 0 : matrix * Cols * Pitch);
    }

    // Of op(X).
    __device__ static int index(int row, int col) { return Op == 'N' ? col * Pitch + row : row * Pitch + col; }
    __device__ static typename Element::Sum value(const Element *matrix, int row, int col) {
        return Op == 'C' ? conjugate(matrix[index(row, col)].get()) : matrix[index(row, col)].get();
    }

    // Moves `count` matrices from batch entry `first` on, into shared memory or out of it.
    template <bool In, int Group, int Threads>
    __device__ static void move(char *memory, const void *data, long long first, int count) {
        constexpr int step = Width / sizeof(Element), most = (shared_by_all ? 1 : Group) * Rows * Cols;
        const int elements = shared_by_all ? most : count * Rows * Cols;
#pragma unroll 4
        for (int start = 0; start < most; start += Threads * step) {
            const int e = start + threadIdx.x * step;
            if (e + step <= elements) move_one<In, Width>(memory, data, first, e);
        }
        // The last group can end inside a word.
        const int e = elements / step * step + threadIdx.x;
        if (step > 1 && e < elements) move_one<In, sizeof(Element)>(memory, data, first, e);
    }

    // Has a later block's matrices brought into the L2. Where the arithmetic is long, few blocks are loading at any
    // moment, and shared memory alone cannot keep enough bytes on their way.
    template <int Group, int Threads> __device__ static void prefetch(const void *data, long long first) {
        if constexpr (dense) {
            constexpr int bytes = Group * Stride * sizeof(Element) / 16 * 16;
            const unsigned long long start = (unsigned long long)((const Element *)data + first * Stride) / 16 * 16;
#if __CUDA_ARCH__ >= 900
            if (bytes > 0 && threadIdx.x == 0) asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(start), "r"(bytes));
#else
            for (int at = 32 * threadIdx.x; at < bytes; at += 32 * Threads)
                asm volatile("prefetch.global.L2 [%0];" ::"l"(start + at));
#endif
        }
    }

    template <bool In, int Bytes>
    __device__ static void move_one(char *memory, const void *data, long long first, unsigned e) {
        const unsigned column = e / Rows, matrix = column / Cols;
        Element *start = Indirect ? ((Element *const *)data)[first + matrix] : (Element *)data + (first + matrix) * Stride;
        Element *global = dense ? (Element *)data + first * Stride + e : start + column % Cols * Ld + e % Rows;
        Element *shared = staged(memory, 0) + e + column * (Pitch - Rows);
        if constexpr (In)
            fetch<Bytes>(shared, global);
        else
            copy<Bytes>(global, shared);
    }
};

template <typename P, typename Sum> __device__ void finish(typename P::C::Type &out, Sum sum) {
    if constexpr (P::beta == 0)
        out.set(scaled(sum, P::alpha));
    else
        out.set(plus(scaled(sum, P::alpha), scaled(out.get(), P::beta)));
}

// A thread takes TileM×TileN outputs. They are spread over the matrix, so that neighbouring threads touch neighbouring
// elements. Where a tile overhangs, it repeats the last row or column and stores nothing.
template <typename P, int TileM, int TileN> __device__ void multiply_by_threads(char *memory, int count) {
    using Sum = typename P::A::Type::Sum;
    constexpr int down = (P::m + TileM - 1) / TileM, across = (P::n + TileN - 1) / TileN;
    constexpr int unrolled = P::k * TileM * TileN * sizeof(Sum) <= 2048 ? P::k : 4;
    for (int tile = threadIdx.x; tile < count * down * across; tile += P::threads) {
        const int matrix = tile / (down * across), row = tile % down, col = tile / down % across;
        const auto *a = P::A::staged(memory, matrix), *b = P::B::staged(memory, matrix);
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
            if (r < P::m && c < P::n) finish<P>(P::C::staged(memory, matrix)[P::C::index(r, c)], sums[i % TileM][i / TileM]);
        }
    }
}

#if __CUDA_ARCH__ >= 800
// Elements p and p + 1 along k, for line `line` of Lines: a row of op(A) or a column of op(B). Zero outside the matrix.
template <typename X, bool IsA, int Lines, int K>
__device__ unsigned pair_along_k(const typename X::Type *matrix, int line, int p) {
    const auto at = [&](int p) { return matrix + (IsA ? X::index(line, p) : X::index(p, line)); };
    if (line >= Lines || p >= K) return 0;
    if constexpr (IsA != X::rows_are_adjacent && X::pairs_are_aligned && K % 2 == 0) return *(const unsigned *)at(p);
    return at(p)->bits | (p + 1 < K ? (unsigned)at(p + 1)->bits << 16 : 0);
}

__device__ inline void mma(float (&sum)[4], unsigned a0, unsigned a1, unsigned b, const Half *) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
        : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3]) : "r"(a0), "r"(a1), "r"(b));
}

__device__ inline void mma(float (&sum)[4], unsigned a0, unsigned a1, unsigned b, const BFloat *) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
        : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3]) : "r"(a0), "r"(a1), "r"(b));
}

// For 16-bit types, whose arithmetic would outlast their loads from about 12×12×12 on. A warp takes a matrix.
// Which terms and columns a lane holds is free, so long as A, B and C agree. Where columns lie almost a multiple of 64
// bytes apart, neighbouring ones meet in the same banks: tile_n then spreads the lanes along k (bit 0) and n (bit 1).
template <typename P> __device__ void multiply_by_warps(char *memory, int count) {
    constexpr int down = (P::m + 15) / 16, across = (P::n + 7) / 8;
    constexpr int steps = (P::k + 7) / 8;
    const int line = threadIdx.x % 32 / 4, pair = threadIdx.x % 4 * 2;  // a lane's place in each fragment
    const auto column = [](int block, int within) { return P::tile_n & 2 ? within * across + block : 8 * block + within; };
    for (int matrix = threadIdx.x / 32; matrix < count; matrix += P::threads / 32) {
        const auto *a = P::A::staged(memory, matrix), *b = P::B::staged(memory, matrix);
        float sums[down][across][4] = {};
#pragma unroll
        for (int step = 0; step < steps; step++) {
            const int p = P::tile_n & 1 ? pair * steps + 2 * step : 8 * step + pair;
            unsigned x[2 * down], y[across];
#pragma unroll
            for (int i = 0; i < 2 * down; i++) x[i] = pair_along_k<typename P::A, true, P::m, P::k>(a, 8 * i + line, p);
#pragma unroll
            for (int j = 0; j < across; j++) y[j] = pair_along_k<typename P::B, false, P::n, P::k>(b, column(j, line), p);
#pragma unroll
            for (int i = 0; i < down * across; i++) mma(sums[i % down][i / down], x[i % down * 2], x[i % down * 2 + 1], y[i / down], a);
        }
#pragma unroll
        for (int i = 0; i < down * across * 4; i++) {
            const int block = i / 4, r = block % down * 16 + i % 4 / 2 * 8 + line, c = column(block / down, pair + i % 2);
            if (r < P::m && c < P::n) finish<P>(P::C::staged(memory, matrix)[P::C::index(r, c)], sums[block % down][block / down][i % 4]);
        }
    }
}
#else
template <typename P> __device__ void multiply_by_warps(char *memory, int count) {
    multiply_by_threads<P, 4, 4>(memory, count);
}
#endif

// P holds the operands A, B and C, the sizes, alpha and beta, and the settings.
template <typename P> __device__ void run(const void *a, const void *b, void *c, long long batch) {
    extern __shared__ uint4 words[];
    char *memory = (char *)words;
    const long long first = (long long)blockIdx.x * P::group;
    const int count = batch - first < P::group ? batch - first : P::group;

    P::A::template move<true, P::group, P::threads>(memory, a, first, count);
    P::B::template move<true, P::group, P::threads>(memory, b, first, count);
    if constexpr (P::beta != 0) P::C::template move<true, P::group, P::threads>(memory, c, first, count);
    if (P::ahead > 0 && first + P::ahead + P::group <= batch) {
        P::A::template prefetch<P::group, P::threads>(a, first + P::ahead);
        P::B::template prefetch<P::group, P::threads>(b, first + P::ahead);
    }
    await_fetches();
    if constexpr (P::tile_m == 0)
        multiply_by_warps<P>(memory, count);
    else
        multiply_by_threads<P, P::tile_m, P::tile_n>(memory, count);
    __syncthreads();
    P::C::template move<false, P::group, P::threads>(memory, c, first, count);
}

}  // namespace small_gemm
