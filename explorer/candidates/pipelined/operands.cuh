// How the two operands reach the tensor cores, one chunk of k at a time. A chunk is 128 bytes of each row or column.
//
// X gives a tile its rows. It is copied to shared memory as it lies, and each consumer reads its fragments from there
// into registers, so its alignment and layout hardly matter. Y gives the columns. wgmma reads it from shared memory, so
// it is laid out as a swizzled *image* in 16 bits. A complex GEMM runs as a real one with twice the k and the columns.

namespace explorer_kernels::pipelined {

// Align is the bytes, up to 16, that divide the address and the length of each of its lines.
template <typename Stored, bool IsAlongK, bool Conjugates, int Align> struct Operand {
    using Element = Stored;
    static constexpr bool is_along_k = IsAlongK, conjugates = Conjugates;
    static constexpr int align = Align, size = sizeof(Element), depth = 128 / size;
    static constexpr int reals = size == 8 ? 2 : 1, parts = size == 2 ? 1 : 3, real_size = size / reals;

    // What is left of the operand from some row or column on, and from some k on.
    const char *first;
    long long pitch;  // in bytes
    int sides, terms;

    __device__ Operand from(int side, int term) const {
        return {first + (IsAlongK ? side : term) * pitch + (long long)(IsAlongK ? term : side) * size, pitch, sides - side, terms - term};
    }
    __device__ int lines() const { return IsAlongK ? sides : terms; }
    __device__ int line_bytes(int most) const { return min(IsAlongK ? terms : sides, most) * size; }
    __device__ int skew(int line) const { return Align == 16 ? 0 : ((unsigned)(unsigned long long)first + line * (unsigned)pitch) & 15; }
    __device__ typename Element::Sum value(int side, int term) const {
        const auto stored = ((const Element *)from(side, term).first)->get();
        return Conjugates ? conjugate(stored) : stored;
    }
};

// An f32 is exactly the sum of three bf16, if the last does not underflow. After this scaling none is even subnormal.
// A value or a sum that overflows by it leaves a result that is not finite, and every such result is computed again.
[[maybe_unused]] constexpr float input_scale = 0x1p24f;

__device__ inline float times(float x, float by) {
    asm("mul.rn.f32 %0, %0, %1;" : "+f"(x) : "f"(by));
    return x;
}

// The three parts of two scaled values, the largest first. Each part has the first value in its lower half.
__device__ inline void split(unsigned &high, unsigned &middle, unsigned &low, float x, float y) {
    const auto take = [&](unsigned &part) {
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(part) : "f"(y), "f"(x));
        x = fused(__uint_as_float(part << 16), -1.0f, x);
        y = fused(__uint_as_float(part & 0xffff0000), -1.0f, y);
    };
    take(high);
    take(middle);
    low = __byte_perm(__float_as_uint(x), __float_as_uint(y), 0x7632);
}

// The 16 bytes that begin so many bytes into two words. That offset is a multiple of Align.
template <int Align> __device__ uint4 shifted(const uint4 *words, int by) {
    if constexpr (Align == 16) {
        return words[0];
    } else {
        const uint4 one = words[0], other = words[1];
        unsigned x[] = {one.x, one.y, one.z, one.w, other.x, other.y, other.z, other.w};
#pragma unroll
        for (int i = 0; i < 6; i++) x[i] = by & 8 ? x[i + 2] : x[i];
#pragma unroll
        for (int i = 0; i < 5 && Align < 8; i++) x[i] = by & 4 ? x[i + 1] : x[i];
#pragma unroll
        for (int i = 0; i < 4 && Align < 4; i++) x[i] = __funnelshift_r(x[i], x[i + 1], 8 * by);
        return {x[0], x[1], x[2], x[3]};
    }
}

// A consumer thread has two neighbouring rows. As lines of shared memory they lie eight apart, for the banks' sake.
__device__ inline int paired_slot(int line) { return (line & ~15) + line % 16 / 2 + line % 2 * 8; }

// X in shared memory. It moves in aligned 16-byte words, and each line lies as far into its first word as it does in
// global memory. Lines that are eight apart have the same skew, so a thread works out only one or two.
template <typename X, int Rows> struct Staged {
    static constexpr int lines = X::is_along_k ? Rows : X::depth, length = X::is_along_k ? X::depth : Rows;
    // The padding holds the skew, and spreads a warp's reads over the banks.
    static constexpr int pitch = length * X::size + ((X::is_along_k ? X::size > 2 : X::size == 8) ? 32 : 16);
    static constexpr int bytes = lines * pitch, steps = X::depth * X::reals / 16;

    __device__ static int slot(int line) { return X::is_along_k ? paired_slot(line) : line; }

    // Eight lanes take a line. What precedes it within its first word is read too: that lies in the same allocation, and
    // is never used. Where a line has more than eight words, each copy of the eight lanes stays within one cache line,
    // which makes the fewest requests.
    __device__ static void fetch(unsigned shared, const X &x, int thread) {
        constexpr int whole = length * X::size, reach = whole + (X::align < 16 ? 16 : 0), slack = reach > 128 ? 112 : 0;
        const int line = thread / 8, skew = x.skew(line), left = x.lines() - line, present = x.line_bytes(length) + skew;
        const char *from = x.first + line * x.pitch - skew;
        const unsigned to = shared + slot(line) * pitch;
#pragma unroll
        for (int down = 0; down < lines; down += 16, from += 16 * x.pitch) {
            const int first = thread % 8 * 16 - ((unsigned)(unsigned long long)from & slack), rest = down < left ? present - first : 0;
#pragma unroll
            for (int along = 0; along < reach + slack; along += 128) {
                const bool is_inside = (along >= slack || first >= 0) && (along + 128 <= whole || first + along < whole + skew);
                const int some = X::align == 16 ? (rest > along) * 16 : max(min(rest - along, 16), 0);
                if (is_inside) fetch_or_zero<16>(to + first + (down * pitch + along), from + first + along, some);
            }
        }
    }

    // Reads a thread's fragments: rows `row` and `row + 1`, and of each eight real terms those from 2 × `quad` on.
    struct Reader {
        int offsets[2];

        __device__ Reader(const X &x, int row, int quad) {
#pragma unroll
            for (int i = 0; i < 2; i++) {
                const int line = X::is_along_k ? row + i : X::reals == 2 ? quad : 2 * quad + i;
                const int along = X::is_along_k ? 2 * quad * X::real_size : (X::reals == 2 ? row + i : row) * X::size;
                offsets[i] = slot(line) * pitch + x.skew(line) + along;
            }
        }

        __device__ void read(unsigned (&fragments)[X::parts][4 * steps], const char *shared) const {
            constexpr bool is_turned = !X::is_along_k && X::reals == 1;  // a pair in memory is then of two rows
#pragma unroll
            for (int eighth = 0; eighth < 2 * steps; eighth++) {
                const char *from = shared + eighth * (X::is_along_k ? 8 * X::real_size : 8 / X::reals * pitch);
                if constexpr (X::size == 2) {
                    const auto half = [&](int i, int at) { return (unsigned)((const unsigned short *)(from + offsets[i]))[at]; };
                    const auto pair = [&](int i) { return *(const unsigned *)(from + offsets[i]); };
#pragma unroll
                    for (int i = 0; i < 2; i++) {
                        unsigned &to = fragments[0][2 * eighth + i];
                        if constexpr (X::align < 4) to = is_turned ? __byte_perm(half(0, i), half(1, i), 0x5410) : __byte_perm(half(i, 0), half(i, 1), 0x5410);
                        else to = is_turned ? __byte_perm(pair(0), pair(1), i ? 0x7632 : 0x5410) : pair(i);
                    }
                } else {
                    float2 pairs[2];
#pragma unroll
                    for (int i = 0; i < 2; i++) {
                        const float *at = (const float *)(from + offsets[i]);
                        pairs[i] = X::align >= 8 ? *(const float2 *)at : float2{at[0], at[1]};
                    }
#pragma unroll
                    for (int i = 0; i < 2; i++) {
                        const float2 pair = !is_turned ? pairs[i] : i ? float2{pairs[0].y, pairs[1].y} : float2{pairs[0].x, pairs[1].x};
                        const int to = 2 * eighth + i;
                        split(fragments[0][to], fragments[1][to], fragments[2][to], times(pair.x, input_scale), times(pair.y, input_scale));
                    }
                }
            }
        }
    };
};

// Y as wgmma reads it: a plane for each part, in the major order that Y has in global memory. A line of the plane comes
// from 128 bytes of Y, so longer lines are cut into segments. Columns are counted as real ones.
template <typename Y, int Columns, bool XConjugates> struct Image {
    static constexpr int width = 128 / Y::real_size, line_bytes = 2 * width;
    static constexpr int segments = Y::is_along_k ? 1 : ceil_div(Columns, width), segment_bytes = width * line_bytes;
    static constexpr int plane_bytes = Y::is_along_k ? Columns * line_bytes : segments * segment_bytes, bytes = Y::parts * plane_bytes;
    static constexpr int step_bytes = Y::is_along_k ? 32 : 16 * line_bytes;  // from one 16 terms to the next

    // A producer thread takes a run of at least two reals from each of several lines of Y.
    static constexpr int run_bytes = Y::align < 2 * Y::real_size ? 2 * Y::real_size : Y::align, pairs = run_bytes / Y::real_size / 2;
    static constexpr int lanes = 128 / run_bytes, lines_at_once = warpgroup_threads / lanes;
    static constexpr int lines = (Y::is_along_k ? Columns : width) / Y::reals, length = Y::is_along_k ? Y::depth : Columns / Y::reals;
    static constexpr int runs = ceil_div(lines, lines_at_once) * segments;

    __device__ static constexpr int swizzled(int offset) { return offset ^ (offset >> 3 & (line_bytes - 16)); }

    __device__ static unsigned long long descriptor(unsigned shared) {
        constexpr unsigned long long swizzle = line_bytes == 128 ? 1 : 2, between_eights = 8 * line_bytes / 16;
        return (shared & 0x3ffff) >> 4 | segment_bytes / 16 << 16 | between_eights << 32 | swizzle << 62;
    }

    // Calls use(the run's number, its address in Y, its bytes that exist, its offset in the plane) for a thread's runs.
    template <typename Use> __device__ __forceinline__ static void each_run(const Y &y, int thread, Use use) {
        const int line = thread / lanes, along = thread % lanes * run_bytes;
        const int left = y.lines() - line, rest = y.line_bytes(length) - along;
        const int own = swizzled(line * Y::reals * line_bytes + thread % lanes * 4 * pairs);
        const char *from = y.first + line * y.pitch + along;
#pragma unroll
        for (int down = 0; down < lines; down += lines_at_once, from += lines_at_once * y.pitch)
#pragma unroll
            for (int segment = 0; segment < segments; segment++) {
                const int apart = segment * segment_bytes + down * Y::reals * line_bytes;
                if (down + lines_at_once <= lines || down + line < lines)
                    use(down / lines_at_once * segments + segment, from + 128 * segment, down < left ? rest - 128 * segment : 0,
                        (own ^ swizzled(apart) ^ apart) + apart);
            }
    }

    // For 16-bit runs that are aligned, and so need no registers.
    __device__ static void fetch(unsigned shared, const Y &y, int thread) {
        each_run(y, thread, [&](int, const char *from, int present, int to) { fetch_or_zero<run_bytes>(shared + to, from, present > 0 ? run_bytes : 0); });
    }

    struct Loaded { unsigned words[runs][2 * pairs]; };  // a real in each
    struct Ready { unsigned words[runs][Y::size == 2 ? pairs : 2 * pairs]; };

    // Only begins the loads. `settle` waits for them.
    __device__ static void load(Loaded &to, const Y &y, int thread) {
        each_run(y, thread, [&](int run, const char *from, int present, int) {
            if constexpr (Y::align < run_bytes) {
                using Real = typename Word<Y::real_size>::Type;
#pragma unroll
                for (int i = 0; i < 2; i++) to.words[run][i] = present > i * Y::real_size ? __ldg((const Real *)from + i) : 0;
            } else {
                using Whole = typename Word<run_bytes>::Type;
                const Whole whole = present > 0 ? __ldg((const Whole *)from) : Whole{};
                memcpy(to.words[run], &whole, run_bytes);
            }
        });
    }

    __device__ static void settle(Ready &to, const Loaded &from) {
#pragma unroll
        for (int run = 0; run < runs; run++)
#pragma unroll
            for (int i = 0; i < (Y::size == 2 ? pairs : 2 * pairs); i++) {
                const unsigned *words = from.words[run];
                if constexpr (Y::size > 2) to.words[run][i] = __float_as_uint(times(__uint_as_float(words[i]), input_scale));
                else to.words[run][i] = Y::align < run_bytes ? __byte_perm(words[0], words[1], 0x5410) : words[i];
            }
    }

    // The image may be in shared or in global memory.
    __device__ static void store(char *image, const Ready &ready, int thread) {
        using Pairs = Run<unsigned, pairs>;
        each_run(Y{}, thread, [&](int run, const char *, int, int to) {
            Pairs parts[Y::parts];
#pragma unroll
            for (int i = 0; i < pairs; i++) {
                const unsigned *words = ready.words[run];
                if constexpr (Y::size == 2) parts[0].at[i] = words[i];
                else split(parts[0].at[i], parts[1].at[i], parts[2].at[i], __uint_as_float(words[2 * i]), __uint_as_float(words[2 * i + 1]));
            }
#pragma unroll
            for (int part = 0; part < Y::parts; part++)
#pragma unroll
                for (int line = 0; line < Y::reals; line++) {
                    Pairs stored = parts[part];
#pragma unroll
                    for (int i = 0; i < pairs && Y::reals == 2; i++) stored.at[i] = as_real_matrix(stored.at[i], line);
                    *(Pairs *)(image + part * plane_bytes + line * line_bytes + to) = stored;
                }
        });
    }

    // One line of the real 2×2 matrix that multiplies X's (re, im) by this (re, im). Both conjugations go in here.
    __device__ static unsigned as_real_matrix(unsigned pair, int line) {
        constexpr unsigned re_by_im = Y::conjugates, im_by_im = Y::conjugates == XConjugates, im_by_re = XConjugates;
        if (line == 0) return pair ^ (Y::is_along_k ? im_by_im : re_by_im) << 31;
        return __byte_perm(pair, 0, 0x1032) ^ ((Y::is_along_k ? re_by_im : im_by_im) << 15 | im_by_re << 31);
    }
};

}  // namespace explorer_kernels::pipelined
