// Helper kernels: filling operands, the verifier's reference, and the ceilings.
// They need no header, and every integer argument is 64 bits wide, as CuPy passes a Python int.

typedef long long i64;
typedef unsigned long long u64;

// The names F32, BF16 and so on stand before this file, from the table in model/dtypes.py.
enum { UNIFORM, SIGNS, SPARSE_SIGNS, ONES, SCALES, WIDE, ONE_HOT, POSITIVE };

// A column-major operand; see Matrix in model/problem.py.
#define MATRIX(x) void *x, i64 x##_type, i64 x##_rows, i64 x##_cols, i64 x##_ld, i64 x##_stride, i64 x##_batch
// An operand's scales, or null; see Scales in model/scales.py.
#define SCALES_OF(x) const float *x, i64 x##_lines, i64 x##_depth, i64 x##_line_step, i64 x##_depth_step
#define SCALE(x, line, p) (x ? (double)x[line / x##_lines * x##_line_step + p / x##_depth * x##_depth_step] : 1.0)
#define EACH(i, count) \
    for (i64 i = (i64)blockIdx.x * blockDim.x + threadIdx.x; i < (count); i += (i64)gridDim.x * blockDim.x)
#define PLACE(x, i)                                                                              \
    const i64 row = i % x##_rows, col = i / x##_rows % x##_cols, entry = i / x##_rows / x##_cols; \
    const i64 at = entry * x##_stride + col * x##_ld + row

__device__ float from_half(unsigned short bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}

__device__ unsigned short to_half(float value) {
    unsigned short bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}

__device__ double2 load(const void *data, i64 type, i64 at) {
    const unsigned char *bytes = (const unsigned char *)data;
    const unsigned short *shorts = (const unsigned short *)data;
    switch (type) {
    case F32: return {((const float *)data)[at], 0};
    case F64: return {((const double *)data)[at], 0};
    case C64: return {((const float *)data)[2 * at], ((const float *)data)[2 * at + 1]};
    case C128: return {((const double *)data)[2 * at], ((const double *)data)[2 * at + 1]};
    case F16: return {from_half(shorts[at]), 0};
    case BF16: return {__uint_as_float((unsigned)shorts[at] << 16), 0};
    case E5M2: return {from_half(bytes[at] << 8), 0};
    case E4M3:  // an f16 with its exponent 8 lower
        if ((bytes[at] & 0x7f) == 0x7f) return {from_half(0x7fff), 0};
        return {256.0 * from_half((bytes[at] & 0x80) << 8 | (bytes[at] & 0x7f) << 7), 0};
    case I8: return {(double)(signed char)bytes[at], 0};
    default: return {(double)((const int *)data)[at], 0};
    }
}

// Narrow types are truncated: the reference reads back whatever was stored.
__device__ void store(void *data, i64 type, i64 at, double2 value) {
    unsigned char *bytes = (unsigned char *)data;
    unsigned short *shorts = (unsigned short *)data;
    switch (type) {
    case F32: ((float *)data)[at] = value.x; break;
    case F64: ((double *)data)[at] = value.x; break;
    case C64: ((float *)data)[2 * at] = value.x, ((float *)data)[2 * at + 1] = value.y; break;
    case C128: ((double *)data)[2 * at] = value.x, ((double *)data)[2 * at + 1] = value.y; break;
    case F16: shorts[at] = to_half(value.x); break;
    case BF16: shorts[at] = __float_as_uint(value.x) >> 16; break;
    case E5M2: bytes[at] = to_half(value.x) >> 8; break;
    case E4M3: {
        const unsigned short bits = to_half(value.x / 256);
        bytes[at] = (bits >> 8 & 0x80) | (bits >> 7 & 0x7f);
        break;
    }
    case I8: bytes[at] = (signed char)value.x; break;
    default: ((int *)data)[at] = (int)value.x;
    }
}

__device__ u64 mix(u64 x) {
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9ull;
    x = (x ^ x >> 27) * 0x94d049bb133111ebull;
    return x ^ x >> 31;
}

// Depends on an element's place in its matrix and not in memory, so problems of different sizes share their data.
__device__ u64 hash(u64 seed, i64 entry, i64 row, i64 col) {
    return mix(mix(mix(seed + 0x9e3779b97f4a7c15ull * (entry + 1)) + row) + col);
}

__device__ double uniform(u64 bits) { return (i64)bits * 0x1p-63; }

// An f32 with all of its 24 bits. It is from 2^-126 to 2^60, or else near the largest.
__device__ float wide(u64 bits, bool is_huge) {
    return __uint_as_float((bits & 0x807fffff) | (is_huge ? 254 : 1 + (bits >> 32) % 186) << 23);
}

// k runs along the rows if k_axis is 0 and along the columns if it is 1. From k_stop on, elements are zero.
// SPARSE_SIGNS keeps about `terms` elements along k, the first and last few always among them.
// WIDE has huge values in its first row or column. Of a real type, it and POSITIVE have an infinity in their last.
extern "C" __global__ void fill(MATRIX(x), i64 mode, i64 seed, i64 k_axis, i64 k_stop, i64 terms) {
    const i64 k = k_axis ? x_cols : x_rows, lines = k_axis ? x_rows : x_cols;
    EACH(i, x_rows * x_cols * x_batch) {
        PLACE(x, i);
        const u64 bits = hash(seed, entry, row, col), more = mix(bits);
        const i64 p = k_axis ? col : row, line = k_axis ? row : col;
        double2 value = {uniform(bits), uniform(more)};
        if (mode == UNIFORM && (x_type == I8 || x_type == I32)) value.x *= 127;
        if (mode == SIGNS || mode == SPARSE_SIGNS) value = {value.x < 0 ? -1.0 : 1.0, value.y < 0 ? -1.0 : 1.0};
        if (mode == ONES) value = {1, 0};
        if (mode == SCALES) value = {0.625 + 0.375 * uniform(hash(seed, 0, row, col)), 0};  // alike in every entry
        if (mode == WIDE) value = {wide(bits, line == 0), wide(more, line == 0)};
        if (mode == ONE_HOT) value = {hash(seed, entry, line, 0) % k == p ? 1.0 : 0.0, 0};
        if (mode == POSITIVE) value = {0.5 + 0.5 * value.x, 0.5 + 0.5 * value.y};
        if ((mode == WIDE || mode == POSITIVE) && x_type == F32 && line > 1 && line == lines - 1 && p == 0)
            value.x = __uint_as_float(0x7f800000);
        if (p >= k_stop || (mode == SPARSE_SIGNS && p >= 16 && p < k - 16 && (i64)(mix(more) % k) >= terms))
            value = {0, 0};
        store(x, x_type, at, value);
    }
}

extern "C" __global__ void fill_pointers(u64 *out, i64 base, i64 pitch, i64 stride, i64 batch, i64 sets) {
    EACH(i, batch * sets) out[i] = base + i / batch * pitch + i % batch * stride;
}

// One warp for each sample (entry, row, col). Writes the product's two parts and the sum of its terms' squares.
// An operation is 0 for N, 1 for T and 2 for C.
extern "C" __global__ void reference(MATRIX(a), MATRIX(b), SCALES_OF(of_a), SCALES_OF(of_b), i64 op_a, i64 op_b,
                                     const i64 *samples, double *out) {
    const i64 entry = samples[3 * blockIdx.x], row = samples[3 * blockIdx.x + 1], col = samples[3 * blockIdx.x + 2];
    double sums[3] = {0, 0, 0};
    for (i64 p = threadIdx.x; p < (op_a ? a_rows : a_cols); p += 32) {
        double2 x = load(a, a_type, entry * a_stride + (op_a ? row * a_ld + p : p * a_ld + row));
        double2 y = load(b, b_type, entry * b_stride + (op_b ? p * b_ld + col : col * b_ld + p));
        if (op_a == 2) x.y = -x.y;
        if (op_b == 2) y.y = -y.y;
        const double scale = SCALE(of_a, row, p) * SCALE(of_b, col, p);
        const double re = scale * (x.x * y.x - x.y * y.y), im = scale * (x.x * y.y + x.y * y.x);
        sums[0] += re, sums[1] += im, sums[2] += re * re + im * im;
    }
    for (int part = 0; part < 3; part++) {
        for (int lanes = 16; lanes; lanes /= 2) sums[part] += __shfl_down_sync(~0u, sums[part], lanes);
        if (threadIdx.x == 0) out[3 * blockIdx.x + part] = sums[part];
    }
}

extern "C" __global__ void gather(MATRIX(x), const i64 *samples, i64 count, double2 *out) {
    EACH(i, count)
    out[i] = load(x, x_type, samples[3 * i] * x_stride + samples[3 * i + 2] * x_ld + samples[3 * i + 1]);
}

// Poison is NaN, or 0x7f7f7f7f in an integer.
extern "C" __global__ void count_poison(MATRIX(x), u64 *count) {
    u64 found = 0;
    EACH(i, x_rows * x_cols * x_batch) {
        PLACE(x, i);
        const double2 value = load(x, x_type, at);
        found += value.x != value.x || value.y != value.y || (x_type == I32 && value.x == 0x7f7f7f7f);
    }
    if (found) atomicAdd(count, found);
}

// The bytes of a buffer that are outside the matrix's elements, and no longer the byte that they were set to.
// The matrix begins `lead` bytes into the buffer; its entries must not interleave.
extern "C" __global__ void count_trespass(MATRIX(x), i64 size, i64 lead, i64 bytes, i64 byte, u64 *count) {
    u64 found = 0;
    EACH(i, bytes) {
        if (((const unsigned char *)x)[i - lead] == byte) continue;
        const i64 at = (i - lead) / size, entry = min(at / x_stride, x_batch - 1), within = at - entry * x_stride;
        found += i < lead || within / x_ld >= x_cols || within % x_ld >= x_rows;
    }
    if (found) atomicAdd(count, found);
}

// A sum of hashes of each element's place and bits, so the order of the additions does not matter.
extern "C" __global__ void digest(MATRIX(x), u64 *sum) {
    u64 own = 0;
    EACH(i, x_rows * x_cols * x_batch) {
        PLACE(x, i);
        const double2 value = load(x, x_type, at);
        own += hash(mix(__double_as_longlong(value.x)) + __double_as_longlong(value.y), entry, row, col);
    }
    if (own) atomicAdd(sum, own);
}

// Each thread has four 16-byte loads in flight. The grid covers the buffer exactly.
extern "C" __global__ void copy_wide(const uint4 *__restrict__ from, uint4 *__restrict__ to) {
    const i64 first = (i64)blockIdx.x * blockDim.x * 4 + threadIdx.x;
    uint4 values[4];
    for (int j = 0; j < 4; j++) values[j] = from[first + j * blockDim.x];
    for (int j = 0; j < 4; j++) to[first + j * blockDim.x] = values[j];
}

extern "C" __global__ void read_only(const uint4 *__restrict__ from, unsigned *sink) {
    const i64 first = (i64)blockIdx.x * blockDim.x * 4 + threadIdx.x;
    unsigned folded = 0;
    for (int j = 0; j < 4; j++) {
        const uint4 value = from[first + j * blockDim.x];
        folded ^= value.x ^ value.y ^ value.z ^ value.w;
    }
    if (folded == 0x9e3779b9) *sink = folded;  // keeps the loads alive
}

__device__ u64 next_tick() {
    u64 before, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(before));
    do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    while (now == before);
    return now;
}

// The SM clock in MHz, over at least `ns`. From one tick of the timer to another, which on older GPUs are 1 µs apart.
extern "C" __global__ void count_cycles(double *mhz, i64 ns) {
    const u64 began = next_tick();
    const i64 cycles = clock64();
    u64 now;
    do now = next_tick();
    while (now - began < ns);
    *mhz = 1e3 * (clock64() - cycles) / (now - began);
}

// Eight independent chains, each of 32 steps a round: 256 operations a thread and round.
template <typename T, typename Step> __device__ void chains(T *sink, i64 rounds, Step step) {
    T x[8];
    for (int j = 0; j < 8; j++) x[j] = T(1 + threadIdx.x + j) / 300;
    for (int round = 0; round < (int)rounds; round++) {
#pragma unroll
        for (int i = 0; i < 256; i++) x[i % 8] = step(x[i % 8]);
    }
    T sum = 0;
    for (int j = 0; j < 8; j++) sum += x[j];
    if (sum == T(-12345)) *sink = sum;
}

extern "C" __global__ void fma_f32(float *sink, i64 rounds) {
    chains(sink, rounds, [](float x) { return fmaf(x, x, -1.5f); });
}

extern "C" __global__ void fma_f64(double *sink, i64 rounds) {
    chains(sink, rounds, [](double x) { return fma(x, x, -1.5); });
}

extern "C" __global__ void rsqrt_f32(float *sink, i64 rounds) {
    chains(sink, rounds, [](float x) {
        asm volatile("rsqrt.approx.ftz.f32 %0, %0;" : "+f"(x));
        return x;
    });
}
