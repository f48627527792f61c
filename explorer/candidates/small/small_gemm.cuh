// Many small matrix products at the speed of memory. All sizes are known when this is compiled, but the batch count.
//
// A block copies a group of whole matrices into shared memory, multiplies them there, and copies the results out. The
// copies are as wide as the operands allow. Several blocks share an SM, so one's loads overlap another's arithmetic.

namespace explorer_kernels::small_gemm {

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
    const void *source = data;  // what is moved in: C, in the place of D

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

    // The same for a source that may lie otherwise within a 16-byte word than the data do.
    template <int Group, int Threads> __device__ void move_source(int count, long long batch) const {
        if (Line && ((const char *)source - (const char *)data) % 16 != 0)
            for (int e = threadIdx.x; e < count * Rows * Cols; e += Threads) move_one<true, sizeof(Element)>(e);
        else
            move<true, Group, Threads>(count, batch);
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
        const void *base = In ? source : data;
        Element *own = (Element *)base + first * Stride;
        Element *start = Indirect ? ((Element *const *)base)[first + matrix] : own + matrix * Stride;
        Element *global = dense ? own + e : start + column % Cols * Ld + (unsigned)e % Rows;
        Element *shared = staged(0) + e + column * (Pitch - Rows);
        if constexpr (In)
            fetch<Bytes>(shared, global);
        else
            copy<Bytes>(global, shared);
    }
};

// P holds the operands' types A, B and C, the sizes, the type of alpha and beta, and the settings.
template <typename P> struct Block {
    typename P::A a;
    typename P::B b;
    typename P::C c;
    int count;  // of matrices; the last block may have fewer than P::group
    typename P::Factors factors;
};

template <typename P, typename Sum> __device__ void finish(const Block<P> &block, typename P::C::Type &out, Sum sum) {
    out.set(block.factors.apply(sum, out));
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
            if (r < P::m && c < P::n) finish(block, block.c.staged(matrix)[P::C::index(r, c)], sums[i % TileM][i / TileM]);
        }
    }
}

#if __CUDA_ARCH__ >= 800
// The tensor cores are for sizes whose arithmetic or reads of shared memory would outlast their loads.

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
__device__ void finish_column(const Block<P> &block, typename P::C::Type *column, Row row, const Sum (&sums)[Count]) {
    using Element = typename P::C::Type;
    constexpr int most = P::spread & 4 && sizeof(Element) == 2 ? P::C::aligned_run(Count | P::m) : 1;
#pragma unroll
    for (int i = 0; i < Count; i += most) {
        if (row(i) >= P::m) continue;
        Run<Element, most> &there = *(Run<Element, most> *)(column + row(i)), run;
        if constexpr (P::Factors::may_add) run = there;
#pragma unroll
        for (int r = 0; r < most; r++) finish(block, run.at[r], sums[i + r]);
        there = run;
    }
}

// A warp takes a matrix, or a part of one if the block has several warps for each.
// Which terms, columns and rows a lane holds is free, so long as A, B and C agree. Bits 0, 1 and 2 of `spread` give each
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
        const auto row = [&](int i) { return top + (P::spread & 4 ? line * halves * down + i : 8 * i + line); };
        const auto column = [&](int j, int within) {
            return P::spread & 2 ? within * across * parts_n + left + j : 8 * (left + j) + within;
        };
        const auto *a = block.a.staged(matrix), *b = block.b.staged(matrix);
        Wide sums[down][across][4] = {};
#pragma unroll
        for (int step = 0; step < steps; step++) {
            const int p = held * (P::spread & 1 ? place * steps + step : 4 * step + place);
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
            if (c < P::n) finish_column(block, block.c.staged(matrix) + P::C::index(0, c), row, run);
        }
    }
}
#else
template <typename P> __device__ void multiply_by_warps(const Block<P> &block) { multiply_by_threads<P, 4, 4>(block); }
#endif

template <typename P> __device__ void run(const void *a, const void *b, const void *c, void *d, long long batch, const Scalars &scalars) {
    extern __shared__ __align__(128) uint4 words[];
    char *memory = (char *)words;
    __builtin_assume(threadIdx.x < P::threads);
    const long long first = (long long)blockIdx.x * P::group;
    const int count = batch - first < P::group ? batch - first : P::group;
    const Block<P> block{{memory, a, first}, {memory, b, first}, {memory, d, first, c}, count, typename P::Factors(scalars)};

    block.a.template move<true, P::group, P::threads>(count, batch);
    block.b.template move<true, P::group, P::threads>(count, batch);
    if (block.factors.adds) block.c.template move_source<P::group, P::threads>(count, batch);
    if (P::ahead > 0 && first + P::ahead + P::group <= batch) {
        block.a.template prefetch<P::group, P::threads>(P::ahead);
        block.b.template prefetch<P::group, P::threads>(P::ahead);
    }
    await_fetches();
    if constexpr (P::on_tensor_cores)
        multiply_by_warps<P>(block);
    else
        multiply_by_threads<P, P::tile_m, P::tile_n>(block);
    __syncthreads();
    block.c.template move<false, P::group, P::threads>(count, batch);
}

}  // namespace explorer_kernels::small_gemm
