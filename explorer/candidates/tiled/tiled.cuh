// A block computes one tile of D, or its share of one along k, from chunks that stream through shared memory.
//
// Everything moves in aligned 16-byte words, whatever the sizes and leading dimensions: an element lies as far into a
// word in shared memory as it does in global memory.

namespace explorer_kernels::tiled {

// Up to Lines lines of up to Length neighbouring elements, which are Ld apart in global memory and Pitch apart in shared
// memory. The two differ by whole words. Where a panel begins is a multiple of Align bytes.
template <typename Element, int Lines, int Length, long long Ld, int Pitch, int Align> struct Panel {
    using Type = Element;
    static constexpr int size = sizeof(Element), pitch = Pitch;
    static constexpr bool is_flat = Lines == 1 || (Pitch == Ld && Length == Ld);
    static constexpr bool pairs_are_aligned = Align >= 4 && Pitch % 2 == 0;
    static constexpr int bits = Align | (is_flat ? 16 : (int)(Ld * size % 16) | 16), unit = bits & -bits;
    static constexpr int words = ceil_div((is_flat ? Lines * Length : Length) * size + 16 - unit, 16);  // of a line

    __device__ static int skew(const Element *global) { return Align >= 16 ? 0 : (unsigned long long)global & 15; }
    __device__ static Element *staged(char *shared, const Element *global) { return (Element *)(shared + skew(global)); }

    // Calls move(shared word, global word, the first byte that belongs to the panel, the one past the last).
    template <int Threads, typename Move>
    __device__ __forceinline__ static void each_word(char *shared, const Element *global, int lines, int length, Move move) {
        constexpr int all = (is_flat ? 1 : Lines) * words;
        char *base = (char *)global - skew(global);
        const int bytes = (is_flat ? (lines - 1) * Length + length : length) * size;
#pragma unroll 4
        for (int start = 0; start < all; start += Threads) {
            const int at = start + threadIdx.x, line = is_flat ? 0 : at / words, word = 16 * (at - line * words);
            const int first = skew(global) + line * Pitch * size, lead = unit == 16 ? 0 : first & 15;
            const int offset = first - lead + word;
            if (line < lines && word < lead + bytes)
                move(shared + offset, base + line * ((Ld - Pitch) * size) + offset, lead - word, lead + bytes - word);
        }
    }

    // What precedes a line within its first word is read too. That lies in the same allocation, and is never used.
    template <int Threads> __device__ static void fetch(char *shared, const Element *global, int lines, int length) {
        each_word<Threads>(shared, global, lines, length,
                           [](char *to, char *from, int, int end) { fetch_part(to, from, min(end, 16)); });
    }

    template <int Threads> __device__ static void store(char *shared, Element *global, int lines, int length) {
        each_word<Threads>(shared, global, lines, length, [](char *from, char *to, int first, int end) {
            if (first <= 0 && end >= 16) return copy<16>(to, from);
#pragma unroll
            for (int at = 0; at < 16; at += size)
                if (first <= at && at < end) copy<size>(to + at, from + at);
        });
    }
};

// op(A) or op(B), whose other side than k has Tile elements in a block.
template <typename Staged, bool IsAlongK, bool Conjugates, long long Ld, int Tile> struct Operand : Staged {
    using Element = typename Staged::Type;
    static constexpr int side_step = IsAlongK ? Staged::pitch : 1, k_step = IsAlongK ? 1 : Staged::pitch;

    __device__ static const Element *at(const Element *matrix, long long side, long long k) {
        return matrix + (IsAlongK ? side * Ld + k : k * Ld + side);
    }
    template <int Threads> __device__ static void load(char *shared, const Element *global, int sides, int depth) {
        Staged::template fetch<Threads>(shared, global, IsAlongK ? sides : depth, IsAlongK ? depth : sides);
    }
    // Where a thread's share overhangs the tile it repeats the last line, and its sums are not stored.
    __device__ static int offset(int side) { return min(side, Tile - 1) * side_step; }
    __device__ static typename Element::Sum value(const Element *line, int p) {
        return Conjugates ? conjugate(line[p * k_step].get()) : line[p * k_step].get();
    }
    // A lane's terms for the tensor cores from p on, of which `left` exist: two of 16 bits, or one in f64.
    __device__ static auto terms(const Element *line, int p, int left) {
        if constexpr (sizeof(Element) > 2) {
            return widened(left > 0 ? value(line, p) : typename Element::Sum{});
        } else {
            if (left < 2) return left > 0 ? (unsigned)line[p * k_step].bits : 0u;
            if constexpr (IsAlongK && Staged::pairs_are_aligned) return *(const unsigned *)(line + p);
            else return line[p * k_step].bits | (unsigned)line[(p + 1) * k_step].bits << 16;
        }
    }
};

// Both ways to multiply spread P::down × P::across × P::lanes workers over a tile's rows, its columns and k.
// `take<true>` is for a last step that may pass the end of k.

template <typename P, int Down = P::down, int Across = P::across> struct ByThreads {
    using Element = typename P::A::Element;
    using Sum = typename Element::Sum;
    static constexpr int rows = ceil_div(P::tile_m, Down), cols = ceil_div(P::tile_n, Across), step = 1;
    static constexpr int unrolled = rows * cols * sizeof(Sum) <= 64 ? 8 : rows * cols * sizeof(Sum) <= 128 ? 4 : 2;
    const int row = threadIdx.x % Down, col = threadIdx.x / Down % Across;
    const int lane = P::lanes == 1 && P::threads == Down * Across ? 0 : threadIdx.x / (Down * Across);
    Sum sums[rows][cols] = {};

    template <bool IsLast> __device__ __forceinline__ void take(const Element *a, const Element *b, int p, int depth) {
        if (IsLast && p >= depth) return;
        Sum x[rows], y[cols];
#pragma unroll
        for (int i = 0; i < rows; i++)
            x[i] = P::A::value(a + ((i + 1) * Down <= P::tile_m ? (row + i * Down) * P::A::side_step : P::A::offset(row + i * Down)), p);
#pragma unroll
        for (int j = 0; j < cols; j++)
            y[j] = P::B::value(b + ((j + 1) * Across <= P::tile_n ? (col + j * Across) * P::B::side_step : P::B::offset(col + j * Across)), p);
#pragma unroll
        for (int i = 0; i < rows * cols; i++) add_product(sums[i % rows][i / rows], x[i % rows], y[i / rows]);
    }

    template <typename Use> __device__ __forceinline__ void each(Use use) const {
#pragma unroll
        for (int i = 0; i < rows * cols; i++) use(row + i % rows * Down, col + i / rows * Across, sums[i % rows][i / rows]);
    }
};

#if __CUDA_ARCH__ >= 800
template <typename P> struct ByWarps {
    using Element = typename P::A::Element;
    using Terms = decltype(P::A::terms(nullptr, 0, 0));
    using Wide = typename Summed<Terms>::In;
    static constexpr int halves = sizeof(Terms) > sizeof(Wide) ? 1 : 2, held = sizeof(Element) == 2 ? 2 : 1;
    static constexpr int rows = ceil_div(P::tile_m, 8 * halves * P::down), cols = ceil_div(P::tile_n, 8 * P::across);
    static constexpr int step = 4 * held, unrolled = rows * cols <= 4 ? 4 : 2;
    const int warp = threadIdx.x / 32, line = threadIdx.x % 32 / 4, place = threadIdx.x % 4;
    const int top = warp % P::down * rows * halves * 8, left = warp / P::down % P::across * cols * 8;
    const int lane = P::lanes == 1 ? 0 : warp / (P::down * P::across);
    Wide sums[rows][cols][4] = {};

    template <bool IsLast> __device__ __forceinline__ void take(const Element *a, const Element *b, int p, int depth) {
        p += held * place;
        const int remaining = IsLast ? depth - p : held;
        Terms x[halves * rows], y[cols];
#pragma unroll
        for (int i = 0; i < halves * rows; i++) x[i] = P::A::terms(a + P::A::offset(top + 8 * i + line), p, remaining);
#pragma unroll
        for (int j = 0; j < cols; j++) y[j] = P::B::terms(b + P::B::offset(left + 8 * j + line), p, remaining);
#pragma unroll
        for (int i = 0; i < rows * cols; i++) mma(sums[i % rows][i / rows], x + i % rows * halves, y[i / rows], a);
    }

    template <typename Use> __device__ __forceinline__ void each(Use use) const {
#pragma unroll
        for (int j = 0; j < 2 * cols; j++)
#pragma unroll
            for (int i = 0; i < halves * rows; i++) {
                if (P::down == 1 && 8 * i >= P::tile_m) continue;
                typename Element::Sum sum;
                explorer_kernels::take(sum, sums[i / halves][j / 2] + i % halves * 2 + j % 2);
                use(top + 8 * i + line, left + j / 2 * 8 + 2 * place + j % 2, sum);
            }
    }
};
#else
template <typename P> using ByWarps = ByThreads<P, 8 * P::down, 4 * P::across>;
#endif

template <bool OnTensorCores, typename P> struct Choose { using Workers = ByThreads<P>; };
template <typename P> struct Choose<true, P> { using Workers = ByWarps<P>; };

template <typename P, int Depth, typename Workers, typename Element>
__device__ __forceinline__ void multiply(Workers &workers, const Element *a, const Element *b) {
    constexpr int stride = Workers::step * P::lanes, whole = Depth / stride, unrolled = whole <= 2 * Workers::unrolled ? 2 * Workers::unrolled : Workers::unrolled;
    const int first = workers.lane * Workers::step;
    if (workers.lane >= P::lanes) return;  // a thread that only fills up the last warp
#pragma unroll unrolled
    for (int i = 0; i < whole; i++) workers.template take<false>(a, b, first + i * stride, Depth);
    if constexpr (Depth % stride != 0) workers.template take<true>(a, b, first + whole * stride, Depth);
}

template <int Threads, int Count, typename Element> __device__ void bring_to_l2(const Element *first) {
    constexpr int line = 128 / sizeof(Element);
    for (int at = line * threadIdx.x; at < Count; at += line * Threads) asm volatile("prefetch.global.L2 [%0];" ::"l"(first + at));
}

// Neighbouring blocks take neighbouring chunks of one tile, and then the next tile. With P::splits above 1, `d` is
// scratch for that many packed partial products. One kernel serves every batch count, and unless P::knows_n every n.
template <typename P>
__device__ void run(const void *given_a, const void *given_b, const void *given_c, const void *bias, void *given_d, const Scalars &scalars,
                    long long given_n, long long batch) {
    using A = typename P::A;
    using B = typename P::B;
    using Element = typename A::Element;
    using Sum = typename Element::Sum;
    using Out = typename P::Out;
    extern __shared__ __align__(128) uint4 words[];
    char *memory = (char *)words;
    __builtin_assume(threadIdx.x < P::threads);
    if constexpr (P::splits > 1) let_next_step_start();

    const int n = P::knows_n ? P::n : (int)given_n;
    constexpr unsigned tiles_m = (P::m - 1) / P::tile_m + 1;
    const unsigned tiles_n = (n - 1) / P::tile_n + 1;
    constexpr int chunks = (P::k - 1) / P::tile_k + 1, last_depth = P::k - (chunks - 1) * P::tile_k;
    const unsigned split = blockIdx.x % P::splits, tile = blockIdx.x / P::splits;
    const long long top = tile % tiles_m * P::tile_m, left = (P::is_batched ? tile / tiles_m % tiles_n : P::knows_n ? 0 : tile / tiles_m) * P::tile_n;
    const long long entry = P::is_batched ? tile / tiles_m / tiles_n : 0;
    const int height = P::m % P::tile_m == 0 ? P::tile_m : min(P::tile_m, (int)(P::m - top));
    const int width = P::knows_n && P::n % P::tile_n == 0 ? P::tile_n : min(P::tile_n, (int)(n - left));
    const auto matrix = [&](const void *given, long long bytes) {
        return P::indirect ? ((char *const *)given)[entry] : (char *)given + entry * bytes;
    };
    const auto *a = (const Element *)matrix(given_a, P::stride_a * (long long)sizeof(Element));
    const auto *b = (const Element *)matrix(given_b, P::stride_b * (long long)sizeof(Element));
    const bool is_gram = P::may_be_gram && a == b;  // B's chunks are then A's

    const auto a_at = [&](int chunk) { return A::at(a, top, (long long)chunk * P::tile_k); };
    const auto b_at = [&](int chunk) { return B::at(b, left, (long long)chunk * P::tile_k); };
    const auto load = [&](int chunk, int stage) {
        if (chunk < chunks) {
            const int depth = chunk == chunks - 1 ? last_depth : P::tile_k;
            if (!is_gram) B::template load<P::threads>(memory + stage * P::stage_bytes + P::b_offset, b_at(chunk), width, depth);
            A::template load<P::threads>(memory + stage * P::stage_bytes, a_at(chunk), height, depth);
        }
        end_group_of_fetches();
    };

    typename Choose<P::on_tensor_cores, P>::Workers workers;
    constexpr int ahead = P::stages > 1 ? P::stages - 1 : 1;
#pragma unroll 1
    for (int stage = 0; stage < ahead; stage++) load(split + stage * P::splits, stage);
    if constexpr (P::entries_ahead > 0) {
        if (top == 0 && left == 0 && entry + P::entries_ahead < batch) {
            bring_to_l2<P::threads, P::stride_a>(a + P::entries_ahead * (long long)P::stride_a);
            bring_to_l2<P::threads, P::stride_b>(b + P::entries_ahead * (long long)P::stride_b);
        }
    }
#pragma unroll 1
    for (int chunk = split, stage = 0; chunk < chunks; chunk += P::splits, stage = stage + 1 < P::stages ? stage + 1 : 0) {
        await_groups<ahead - 1>();
        if constexpr (P::stages > 1) load(chunk + ahead * P::splits, stage > 0 ? stage - 1 : ahead);
        const Element *x = A::staged(memory + stage * P::stage_bytes, a_at(chunk));
        const Element *y = is_gram ? x : B::staged(memory + stage * P::stage_bytes + P::b_offset, b_at(chunk));
        if (chunks == 1 || (last_depth < P::tile_k && chunk == chunks - 1)) multiply<P, last_depth>(workers, x, y);
        else multiply<P, P::tile_k>(workers, x, y);
    }
    __syncthreads();  // the operands' memory now takes the results

    const bool has_sums = workers.lane < P::lanes;
    if constexpr (P::splits > 1 || P::lanes > 1) {
        constexpr int area = P::tile_m * P::tile_n, pitch = area | 1;
        constexpr int most = P::threads / area < P::lanes ? P::threads / area : P::lanes;
        constexpr int team = most >= 32 ? 32 : most >= 8 ? 8 : most >= 2 ? 2 : 1;  // the threads that add up one output
        Sum *parts = (Sum *)memory;
        workers.each([&](int row, int col, Sum sum) {
            if (has_sums && row < P::tile_m && col < P::tile_n) parts[workers.lane * pitch + col * P::tile_m + row] = sum;
        });
        __syncthreads();
        for (int start = 0; start < area; start += P::threads / team) {
            const int at = start + threadIdx.x / team, row = at % P::tile_m, col = at / P::tile_m;
            Sum sum{};
            for (int lane = threadIdx.x % team; lane < P::lanes && at < area; lane += team) add(sum, parts[lane * pitch + at]);
            add_lanes<team>(sum);
            if (threadIdx.x % team != 0 || row >= height || col >= width) continue;
            if constexpr (P::splits > 1) {
                ((Sum *)given_d)[((split * batch + entry) * n + left + col) * P::m + top + row] = sum;
            } else {
                const typename P::Factors factors(scalars);
                const long long to = (left + col) * P::ldd + top + row, bytes = P::stride_d * (long long)sizeof(Out);
                ((Out *)matrix(given_d, bytes))[to] = result<P>(factors, sum, ((const Out *)matrix(given_c, bytes))[to], bias, top + row);
            }
        }
    } else {
        const typename P::Factors factors(scalars);
        const long long corner = left * P::ldd + top, bytes = P::stride_d * (long long)sizeof(Out);
        Out *d = (Out *)matrix(given_d, bytes) + corner, *staged = P::D::staged(memory, d);
        const Out *c = factors.adds ? (const Out *)matrix(given_c, bytes) + corner : d;
        workers.each([&](int row, int col, Sum sum) {
            if (has_sums && row < height && col < width)
                staged[col * P::D::pitch + row] = result<P>(factors, sum, c[col * (long long)P::ldd + row], bias, top + row);
        });
        __syncthreads();
        P::D::template store<P::threads>(memory, d, width, height);
    }
}

}  // namespace explorer_kernels::tiled
