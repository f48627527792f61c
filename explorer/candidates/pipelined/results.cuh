// From a consumer warpgroup's sums to D. A thread has two neighbouring rows of the tile, and of each eight real columns
// two neighbours: sums[4 j + 2 i + e] is in row `row + i` and real column `8 j + 2 quad + e`.

namespace explorer_kernels::pipelined {

// Computes every sum that is not finite again, in plain f32. Inputs that are infinite, NaN or above 2^103 come here, and
// so do sums above 2^80. `x` and `y` begin at the thread's first row and column.
template <int Count, typename X, typename Y> __device__ void recompute(float (&sums)[Count], const X &x, const Y &y, int terms) {
    using Sum = typename X::Element::Sum;
    constexpr int columns = 2 / X::reals, group = 32;
#pragma unroll 1
    for (int j = 0; j < Count / 4; j++) {
        Sum exact[2][columns] = {};
        float *again = (float *)exact;
        bool is_open = true;
#pragma unroll 1
        for (int start = 0; start < terms && is_open; start += group) {
            is_open = false;  // NaN is final
#pragma unroll
            for (int i = 0; i < 4; i++) is_open |= !isfinite(sums[i]) && again[i] == again[i];
            Sum some[2][columns] = {};
#pragma unroll 4
            for (int term = start; term < min(start + group, terms) && is_open; term++)
#pragma unroll
                for (int i = 0; i < 2 * columns; i++)
                    add_product(some[i / columns][i % columns], x.value(min(i / columns, x.sides - 1), term),
                                y.value(min(4 * columns * j + i % columns, y.sides - 1), term));
#pragma unroll
            for (int i = 0; i < 2 * columns; i++) add(exact[i / columns][i % columns], some[i / columns][i % columns]);
        }
        // Registers cannot be indexed at run time, so the array is rotated.
#pragma unroll
        for (int i = 0; i < 4; i++) again[i] = isfinite(sums[i]) ? sums[i] : again[i];
#pragma unroll
        for (int i = 0; i < Count; i++) sums[i] = i + 4 < Count ? sums[i + 4] : again[i + 4 - Count];
    }
}

// Stores without a branch, so that the loads of all the values can be in flight together.
__device__ inline void store_if(bool holds, void *to, unsigned short x) {
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; @p st.global.b16 [%1], %2; }" ::"r"((int)holds), "l"(to), "h"(x));
}
__device__ inline void store_if(bool holds, void *to, unsigned x) {
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; @p st.global.b32 [%1], %2; }" ::"r"((int)holds), "l"(to), "r"(x));
}
__device__ inline void store_if(bool holds, void *to, uint2 x) {
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; @p st.global.v2.b32 [%1], {%2, %3}; }" ::"r"((int)holds), "l"(to), "r"(x.x), "r"(x.y));
}
__device__ inline void store_if(bool holds, void *to, uint4 x) {
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; @p st.global.v4.b32 [%1], {%2, %3, %4, %5}; }"
                 ::"r"((int)holds), "l"(to), "r"(x.x), "r"(x.y), "r"(x.z), "r"(x.w));
}

// Writes a warpgroup's results from shared memory to D in aligned 16-byte words, whatever D's alignment. It does so a
// few lines at a time, while the tensor cores work on the next tile.
template <typename P> struct Drain {
    static constexpr int size = sizeof(typename P::Out), columns = P::columns / P::Y::reals;
    static constexpr int lines = P::x_is_a ? columns : 64, length = P::x_is_a ? 64 : columns;
    static constexpr int segments = ceil_div(length * size, 128), at_once = segments < 4 ? 4 / segments : 1, steps = ceil_div(lines, 16 * at_once);
    static constexpr int unit = P::x_is_a || size == 2 ? 16 : 32, pitch = ceil_div(length * size + 16, unit) * unit | unit;
    static constexpr int staging_bytes = P::stages_output ? lines * pitch : 0;

    __device__ static int slot(int line) { return P::x_is_a ? line : paired_slot(line); }

    // Of the thread's next line.
    const char *from = nullptr;
    char *to = nullptr;
    int bytes = 0, lines_left = 0;

    __device__ void begin(const char *staging, void *d, long long ld, int m, int n, int thread) {
        const int line = thread / 8;
        from = staging + slot(line) * pitch, to = (char *)d + line * ld * size;
        bytes = min(m, length) * size, lines_left = min(n, lines) - line;
    }

    // Eight lanes take a line. Each has a word of every 128 bytes, and one element before and one after the words.
    __device__ void advance(int most_steps, long long ld) {
        const int lane = threadIdx.x % 8, head = P::align_d == 16 ? 0 : min(-(int)(unsigned long long)to & 15, bytes);
        const int tail = bytes - (bytes - head) % 16;
#pragma unroll 1
        for (; most_steps > 0 && lines_left > 0; most_steps--, from += 16 * at_once * pitch) {
#pragma unroll
            for (int i = 0; i < at_once; i++, lines_left -= 16, to += 16 * size * ld) {
                const bool exists = lines_left > 0;
                const char *line = from + (exists ? 16 * i * pitch : 0);
#pragma unroll
                for (int along = 0; along < length * size; along += 128) {
                    const int at = 16 * lane + along;
                    store_if(exists && head + at < tail, to + head + at, shifted<P::align_d>((const uint4 *)(line + min(at, length * size - 16)), head));
                }
                if constexpr (P::align_d < 16) {
                    using Element = typename Word<size>::Type;
                    const int at = min(size * lane, 16 - size);
                    store_if(exists && size * lane < head, to + at, *(const Element *)(line + at));
                    store_if(exists && tail + size * lane < bytes, to + tail + at, *(const Element *)(line + tail + at));
                }
            }
        }
        __syncwarp();
    }
};

// What is left of D, or of the partial sums, from a warpgroup's first row and column of the tile on.
template <typename P> struct Output {
    using Out = typename P::Out;
    using Sum = typename Out::Sum;
    static constexpr int size = sizeof(Out), reals = sizeof(Sum) / 4, count = P::columns / 2;

    Out *d;
    const Out *c;
    long long ld;
    int first_m, m, n;  // its place along m, and how far D goes on
    int thread;

    __device__ int own_row() const { return thread / 32 * 16 + thread % 32 / 4 * 2; }
    __device__ int own_column() const { return thread % 4 * 2 / reals; }
    __device__ int own_m() const { return P::x_is_a ? own_row() : own_column(); }
    __device__ int own_n() const { return P::x_is_a ? own_column() : own_row(); }

    // Calls use(m, n, two sums) for each pair that is one complex value, or two neighbours along m. The place is counted
    // from the thread's own.
    template <typename Use> __device__ __forceinline__ static void each_pair(float (&sums)[count], Use use) {
#pragma unroll
        for (int j = 0; j < count / 4; j++)
#pragma unroll
            for (int i = 0; i < 2; i++) {
                float *four = sums + 4 * j;
                if constexpr (!P::x_is_a) use(8 / reals * j, i, four[2 * i], four[2 * i + 1]);
                else if constexpr (reals == 2) use(i, 4 * j, four[2 * i], four[2 * i + 1]);
                else use(0, 8 * j + i, four[i], four[2 + i]);
            }
    }

    // Applies alpha, beta and the epilogue. C may be D, so its loads overlap only if they all come before the stores.
    __device__ void finish(float (&sums)[count], const Scalars &scalars, const void *bias) const {
        const typename P::Factors factors(scalars);
        if constexpr (!P::has_epilogue && !P::Factors::may_add && reals == 1) {
            if (factors.alpha == 1) return;
        }
        const int rest_m = m - own_m(), rest_n = n - own_n();
        const Out *own = c + own_n() * ld + own_m();
        const auto finished = [&](Sum sum, int at_m, int at_n) {
            Out old{};
            if (factors.adds && at_m < rest_m && at_n < rest_n) old = own[at_n * ld + at_m];
            return P::Epilogue::apply(factors.apply(sum, old), bias, first_m + min(own_m() + at_m, m - 1));
        };
        each_pair(sums, [&](int at_m, int at_n, float &one, float &other) {
            if constexpr (reals == 2) {
                const Sum sum = finished({one, other}, at_m, at_n);
                one = sum.re, other = sum.im;
            } else {
                one = finished(one, at_m, at_n), other = finished(other, at_m + 1, at_n);
            }
        });
    }

    // Four or eight lanes together write whole sectors.
    __device__ void store(float (&sums)[count]) const {
        const int rest_m = m - own_m(), rest_n = n - own_n();
        Out *own = d + own_n() * ld + own_m();
        each_pair(sums, [&](int at_m, int at_n, float one, float other) {
            float *to = (float *)(own + at_n * ld + at_m);
            if (at_m >= rest_m || at_n >= rest_n) return;
            if constexpr (P::align_d >= 8) {
                *(float2 *)to = {one, other};
            } else {
                to[0] = one;
                if (at_m + 1 < rest_m) to[1] = other;
            }
        });
    }

    // Leaves the results in shared memory for the drain, once that has written the last tile's.
    __device__ void stage(float (&sums)[count], Drain<P> &drain, char *staging, int barrier) const {
        drain.advance(drain.steps, ld);
        meet_at<warpgroup_threads>(barrier);
        char *own = staging + drain.slot(own_n()) * drain.pitch + own_m() * size;
        each_pair(sums, [&](int at_m, int at_n, float one, float other) {
            char *to = own + drain.slot(at_n) * drain.pitch + at_m * size;
            if constexpr (size == 2) *(unsigned *)to = narrowed(one, other, d);
            else *(float2 *)to = {one, other};
        });
        meet_at<warpgroup_threads>(barrier);
        drain.begin(staging, d, ld, m, n, thread);
    }

    __device__ static unsigned narrowed(float one, float other, const Half *) {
        unsigned pair;
        asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(other), "f"(one));
        return pair;
    }
    __device__ static unsigned narrowed(float one, float other, const BFloat *) {
        unsigned pair;
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(other), "f"(one));
        return pair;
    }
};

}  // namespace explorer_kernels::pipelined
