// The kernel by which `bench` looks at a call inside a program; native/interposer/observer.cpp launches it. Before this
// file stand kernels.cu, the structs Shape and Facts, and the tables `type_facts` and `compute_facts`.

enum { HOLD, SAVE_C, TAKE_D, COMPARE };
constexpr i64 HOLD_NS = 100000, FINDINGS_BYTES = 256, RELU = 2, BIAS = 4, GELU = 32;

struct alignas(16) Scalars {
    unsigned char alpha[16], beta[16];
    const void *alpha_at, *beta_at;
};

// The two sizes are the bits of doubles that are not negative.
struct Findings {
    u64 wrong, difference, largest;
};

__device__ double magnitude(double2 x) { return hypot(x.x, x.y); }
__device__ bool is_finite(double2 x) { return x.x - x.x == 0 && x.y - x.y == 0; }
__device__ double2 times(double2 x, double2 y, bool is_complex) {
    return is_complex ? double2{x.x * y.x - x.y * y.y, x.x * y.y + x.y * y.x} : double2{x.x * y.x, 0};
}

struct Output {
    const Shape &shape;
    i64 entry, row, col;

    __device__ char *matrix(const void *given, i64 stride, i64 type) const {
        return shape.indirect ? ((char *const *)given)[entry] : (char *)given + entry * stride * type_facts(type).size;
    }
    __device__ char *in(const void *given) const {
        return matrix(given, shape.stride_d, shape.type_d) + (col * shape.ldd + row) * type_facts(shape.type_d).size;
    }
    __device__ double2 term(const void *a, const void *b, i64 p) const {
        double2 x = load(a, shape.type_a, shape.op_a ? row * shape.lda + p : p * shape.lda + row);
        double2 y = load(b, shape.type_b, shape.op_b ? p * shape.ldb + col : col * shape.ldb + p);
        if (shape.op_a == 2) x.y = -x.y;
        if (shape.op_b == 2) y.y = -y.y;
        return times(x, y, type_facts(shape.type_a).is_complex);
    }
};

// Whether the pick's output is beyond the worst-case rounding bound, both from the default's and from the exact value.
// The bound grows with each term, so most outputs pass after a few.
__device__ bool is_wrong(const Output &at, double2 pick, double2 usual, const void *a, const void *b, double2 alpha, double2 added) {
    const Shape &shape = at.shape;
    const Facts out = type_facts(shape.type_d), compute = compute_facts(shape.compute);
    const double inputs = compute.input_unit > type_facts(shape.type_a).unit ? 4 * compute.input_unit : 0;
    const double a_term = magnitude(alpha) * ((shape.k + 16) * 2 * compute.unit + inputs);
    const double rounding = 4 * fmax(out.unit, compute.unit) + (shape.epilogue & GELU ? 2e-3 : 0);
    const double difference = is_finite(usual) ? magnitude({pick.x - usual.x, pick.y - usual.y}) - rounding * magnitude(usual) : 1e308;
    a = at.matrix(a, shape.stride_a, shape.type_a), b = at.matrix(b, shape.stride_b, shape.type_b);
    double2 sum = {0, 0};
    double mass = 0;
    for (i64 p = 0; p < shape.k; p++) {
        if (difference <= a_term * mass + out.least && mass < 1e300) return false;
        const double2 term = at.term(a, b, p);
        sum.x += term.x, sum.y += term.y, mass += magnitude(term);
    }
    double2 exact = times(alpha, sum, out.is_complex);
    const double bound = a_term * mass + rounding * (magnitude(exact) + magnitude(added)) + out.least * (shape.k + 1);
    exact.x += added.x, exact.y += added.y;
    if (shape.epilogue & RELU) exact.x = exact.x < 0 ? 0 : exact.x;
    if (shape.epilogue & GELU) exact.x *= 0.5 + 0.5 * tanh(0.7978845608028654 * exact.x * (1 + 0.044715 * exact.x * exact.x));
    if (!is_finite(exact)) return is_finite(pick);
    if (!is_finite(pick)) return magnitude(exact) + bound < out.most && mass < compute.most;
    return magnitude({pick.x - exact.x, pick.y - exact.y}) > bound;
}

// `memory` holds the findings, the pick's result and, if the call adds to C, that C. Both matrices are packed.
extern "C" __global__ void OBSERVE(i64 mode, char *memory, Shape shape, const void *a, const void *b, const void *c, void *d, const void *bias,
                                   Scalars scalars, i64 scale_type, i64 adds) {
    if (mode == HOLD) {
        for (const u64 began = next_tick(); next_tick() - began < HOLD_NS;) {}
        return;
    }
    const i64 count = shape.m * shape.n * shape.batch, size = type_facts(shape.type_d).size;
    char *const picks = memory + FINDINGS_BYTES, *const old = picks + count * size;
    const double2 alpha = load(scalars.alpha_at ? scalars.alpha_at : scalars.alpha, scale_type, 0);
    const double2 beta = load(scalars.beta_at ? scalars.beta_at : scalars.beta, scale_type, 0);
    const bool reads_c = adds && magnitude(beta) != 0;
    Findings own = {};
    EACH(i, count) {
        const Output at = {shape, i / shape.m / shape.n, i % shape.m, i / shape.m % shape.n};
        if (mode == SAVE_C && reads_c) memcpy(old + i * size, at.in(c), size);
        if (mode == TAKE_D) memcpy(picks + i * size, at.in(d), size);
        if (mode == TAKE_D && reads_c && at.in(c) == at.in(d)) memcpy(at.in(d), old + i * size, size);
        if (mode != COMPARE) continue;
        const double2 pick = load(picks, shape.type_d, i), usual = load(at.in(d), shape.type_d, 0);
        if (is_finite(pick) && is_finite(usual)) {
            own.largest = max(own.largest, (u64)__double_as_longlong(fmax(magnitude(usual), magnitude(pick))));
            own.difference = max(own.difference, (u64)__double_as_longlong(magnitude({pick.x - usual.x, pick.y - usual.y})));
        }
        const auto same = [](double x, double y) { return x == y || (x != x && y != y); };
        if (same(pick.x, usual.x) && same(pick.y, usual.y)) continue;
        double2 added = reads_c ? times(beta, load(old, shape.type_d, i), type_facts(shape.type_d).is_complex) : double2{0, 0};
        if (shape.epilogue & BIAS) added.x += load(bias, shape.bias_type, at.row).x;
        own.wrong += is_wrong(at, pick, usual, a, b, alpha, added);
    }
    if (mode != COMPARE) return;
    Findings &all = *(Findings *)memory;
    if (own.wrong) atomicAdd(&all.wrong, own.wrong);
    if (own.difference > all.difference) atomicMax(&all.difference, own.difference);
    if (own.largest > all.largest) atomicMax(&all.largest, own.largest);
}
