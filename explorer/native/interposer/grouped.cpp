// Hooks for the grouped calls. Those are understood whose members differ in n alone, as a layer's experts do.

#include "cublas.hpp"
#include "hash.hpp"
#include "hook.hpp"

#include <limits>
#include <numeric>
#include <tuple>

namespace explorer_runtime {
namespace {

// All but the operands lie on the host, with an element for each group.
template <typename Int> struct Groups {
    Handle handle;
    const int *op_a, *op_b;
    const Int *m, *n, *k;
    const void *alpha, *a;
    const Int *lda;
    const void *b;
    const Int *ldb;
    const void *beta;
    void *c;
    const Int *ldc;
    Int count;
    const Int *sizes;

    [[nodiscard]] bool has_null() const {
        const std::initializer_list<const void *> arrays{op_a, op_b, m, n, k, alpha, lda, ldb, beta, ldc, sizes};
        return std::find(arrays.begin(), arrays.end(), nullptr) != arrays.end();
    }

    [[nodiscard]] auto all_but_n(Int i) const { return std::tie(op_a[i], op_b[i], m[i], k[i], lda[i], ldb[i], ldc[i]); }
};

// Returns why the call is unsupported, if it is.
template <typename Int> Reason read_members(Call &call, const Groups<Int> &x) {
    if (call.scalars_on_device || x.count < 1 || x.has_null()) return Reason::invalid;
    const auto bytes = static_cast<std::size_t>(size_of(call.query.shape.scale_type()));
    const auto is_as_first = [&](const void *scalars, Int i) {
        return std::memcmp(scalars, static_cast<const char *>(scalars) + i * bytes, bytes) == 0;
    };
    for (Int i = 0; i < x.count; ++i) {
        if (x.n[i] < 0 || x.n[i] > std::numeric_limits<int>::max() || x.sizes[i] < 0) return Reason::invalid;
        if (x.all_but_n(i) != x.all_but_n(0) || !is_as_first(x.alpha, i) || !is_as_first(x.beta, i))
            return Reason::unlike_members;
        if (x.sizes[i] > max_members - static_cast<Word>(call.members.size())) return Reason::too_many_members;
        call.members.insert(call.members.end(), static_cast<std::size_t>(x.sizes[i]), x.n[i]);
    }
    return Reason::none;
}

template <typename Int> void describe(Call &call, int major, const Groups<Int> &x, const std::array<Word, 4> &types) {
    Shape &shape = call.query.shape;
    std::tie(shape.type_a, shape.type_b, shape.type_d, shape.compute) =
        std::tie(types[0], types[1], types[2], types[3]);
    call.query.form = grouped_form;
    call.operands = {x.a, x.b, x.c, x.c, nullptr, nullptr, nullptr, x.alpha, x.beta};
    follow_handle(call, major, x.handle);
    if (const Reason why = read_members(call, x); why != Reason::none) {
        call.unsupported = why;
        call.members.clear();
        return;
    }
    std::tie(shape.op_a, shape.op_b, shape.m, shape.k, shape.lda, shape.ldb, shape.ldd) = x.all_but_n(0);
    shape.n = std::accumulate(call.members.begin(), call.members.end(), Word{0});
    shape.indirect = 1;
    shape.groups = digest_of_members(call.members);
    // The host cannot see the pointers. cuBLAS's manual demands 16-byte alignment of these types, at such a k.
    if ((shape.type_a == f16 || shape.type_a == bf16) && shape.k % 8 == 0) call.promised_alignment = max_alignment;
    else if (call.unsupported == Reason::none) call.unsupported = Reason::unaligned_members;
}

}  // namespace
}  // namespace explorer_runtime

using In = const void *;

// clang-format off
#define HEAD(Int) void *handle, const int *op_a, const int *op_b, const Int *m, const Int *n, const Int *k, In alpha
#define HEAD_NAMES handle, op_a, op_b, m, n, k, alpha
#define NAMES HEAD_NAMES, a, lda, b, ldb, beta, c, ldc, count, sizes

#define TYPED(Int, name, type, compute)                                                                                \
    EXPLORER_GEMM_HOOK(libcublas, name,                                                                                  \
                     (HEAD(Int), In a, const Int *lda, In b, const Int *ldb, In beta, void *c, const Int *ldc,         \
                      Int count, const Int *sizes),                                                                    \
                     (NAMES), describe(call, major, Groups<Int>{NAMES}, {type, type, type, compute}))
#define EX(Int, name)                                                                                                  \
    EXPLORER_GEMM_HOOK(libcublas, name,                                                                                  \
                     (HEAD(Int), In a, int type_a, const Int *lda, In b, int type_b, const Int *ldb, In beta, void *c, \
                      int type_c, const Int *ldc, Int count, const Int *sizes, int compute),                           \
                     (HEAD_NAMES, a, type_a, lda, b, type_b, ldb, beta, c, type_c, ldc, count, sizes, compute),        \
                     describe(call, major, Groups<Int>{NAMES}, {type_a, type_b, type_c, compute}))

TYPED(int, cublasSgemmGroupedBatched, f32, in_f32)
TYPED(int, cublasDgemmGroupedBatched, f64, in_f64)
EX(int, cublasGemmGroupedBatchedEx)
TYPED(std::int64_t, cublasSgemmGroupedBatched_64, f32, in_f32)
TYPED(std::int64_t, cublasDgemmGroupedBatched_64, f64, in_f64)
EX(std::int64_t, cublasGemmGroupedBatchedEx_64)
// clang-format on
