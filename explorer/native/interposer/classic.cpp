// Hooks for the classic GEMM calls, and for gemv, which is one with a single column.

#include "cublas.hpp"
#include "hook.hpp"

namespace explorer_runtime {
namespace {

struct Types {
    Word a, b, d, compute;
    int algo = -1;  // cublasGemmAlgo_t
};

constexpr Types all(Word type) {
    return {type, type, type, type == f16 ? in_f16 : type == f64 || type == c128 ? in_f64 : in_f32};
}

struct Batch {
    Word form, count = 1, stride_a = 0, stride_b = 0, stride_d = 0;
};

struct Gemm {
    Handle handle;
    Word op_a, op_b, m, n, k;
    const void *alpha, *a;
    Word lda;
    const void *b;
    Word ldb;
    const void *beta;
    void *c;
    Word ldc;
};

struct Gemv {
    Handle handle;
    Word op, rows, cols;
    const void *alpha, *a;
    Word lda;
    const void *x;
    Word incx;
    const void *beta;
    void *y;
    Word incy;
};

void describe(Call &call, int major, const Gemm &x, const Types &types, const Batch &batch) {
    constexpr int default_algo = -1, default_tensor_algo = 99;
    call.query.shape = {
        x.m,     x.n,           x.k,   batch.count, x.op_a, x.op_b,         types.a,        types.b,
        types.d, types.compute, x.lda, x.ldb,       x.ldc,  batch.stride_a, batch.stride_b, batch.stride_d};
    call.query.shape.indirect = batch.form == pointer_array_form ? 1 : 0;
    call.query.form = batch.form;
    call.operands = {x.a, x.b, x.c, x.c, nullptr, nullptr, nullptr, x.alpha, x.beta};
    if (types.algo != default_algo && types.algo != default_tensor_algo) call.unsupported = Reason::classic_algo;
    follow_handle(call, major, x.handle);
}

// Elements of x that lie apart are a row, which is a transposed column.
void describe(Call &call, int major, const Gemv &x, const Types &types, const Batch &batch) {
    const Word m = x.op == as_stored ? x.rows : x.cols, k = x.op == as_stored ? x.cols : x.rows;
    const bool is_column = x.incx == 1;
    const Gemm gemm{x.handle,
                    x.op,
                    is_column ? as_stored : transposed,
                    m,
                    1,
                    k,
                    x.alpha,
                    x.a,
                    x.lda,
                    x.x,
                    is_column ? k : x.incx,
                    x.beta,
                    x.y,
                    m};
    describe(call, major, gemm, types, batch);
    if (x.incx < 1 || x.incy != 1) call.unsupported = Reason::vector_strides;
}

}  // namespace
}  // namespace explorer_runtime

using In = const void *;
using Stride = long long;

// clang-format off
#define HEAD(Int) void *handle, int op_a, int op_b, Int m, Int n, Int k, In alpha
#define HEAD_NAMES handle, op_a, op_b, m, n, k, alpha
#define GEMM_NAMES HEAD_NAMES, a, lda, b, ldb, beta, c, ldc
#define GEMV_HEAD(Int) void *handle, int op, Int rows, Int cols, In alpha
#define GEMV_NAMES handle, op, rows, cols, alpha, a, lda, x, incx, beta, y, incy
#define ONE Batch{gemm_form}
#define ARRAYS Batch{pointer_array_form, count}
#define STRIDED Batch{strided_form, count, stride_a, stride_b, stride_c}
#define GIVEN Types{type_a, type_b, type_c, compute, algo}

#define TYPED_GEMM(Int, name, types)                                                                                   \
    EXPLORER_GEMM_HOOK(libcublas, name, (HEAD(Int), In a, Int lda, In b, Int ldb, In beta, void *c, Int ldc),            \
                     (GEMM_NAMES), describe(call, major, Gemm{GEMM_NAMES}, types, ONE))
#define TYPED_ARRAYS(Int, name, types)                                                                                 \
    EXPLORER_GEMM_HOOK(libcublas, name, (HEAD(Int), In a, Int lda, In b, Int ldb, In beta, void *c, Int ldc, Int count), \
                     (GEMM_NAMES, count), describe(call, major, Gemm{GEMM_NAMES}, types, ARRAYS))
#define TYPED_STRIDED(Int, name, types)                                                                                \
    EXPLORER_GEMM_HOOK(libcublas, name,                                                                                  \
                     (HEAD(Int), In a, Int lda, Stride stride_a, In b, Int ldb, Stride stride_b, In beta, void *c,     \
                      Int ldc, Stride stride_c, Int count),                                                            \
                     (HEAD_NAMES, a, lda, stride_a, b, ldb, stride_b, beta, c, ldc, stride_c, count),                  \
                     describe(call, major, Gemm{GEMM_NAMES}, types, STRIDED))

#define EX_PARAMETERS(Int) HEAD(Int), In a, int type_a, Int lda, In b, int type_b, Int ldb, In beta, void *c, int type_c, Int ldc
#define EX_NAMES HEAD_NAMES, a, type_a, lda, b, type_b, ldb, beta, c, type_c, ldc
#define SINGLE_EX(Int, name)                                                                                           \
    EXPLORER_GEMM_HOOK(libcublas, name, (EX_PARAMETERS(Int)), (EX_NAMES),                                                \
                     describe(call, major, Gemm{GEMM_NAMES}, Types{type_a, type_b, type_c, in_f32}, ONE))
#define EX_GEMM(Int, name)                                                                                             \
    EXPLORER_GEMM_HOOK(libcublas, name, (EX_PARAMETERS(Int), int compute, int algo), (EX_NAMES, compute, algo),          \
                     describe(call, major, Gemm{GEMM_NAMES}, GIVEN, ONE))
#define EX_ARRAYS(Int, name)                                                                                           \
    EXPLORER_GEMM_HOOK(libcublas, name, (EX_PARAMETERS(Int), Int count, int compute, int algo),                          \
                     (EX_NAMES, count, compute, algo), describe(call, major, Gemm{GEMM_NAMES}, GIVEN, ARRAYS))
#define EX_STRIDED(Int, name)                                                                                          \
    EXPLORER_GEMM_HOOK(libcublas, name,                                                                                  \
                     (HEAD(Int), In a, int type_a, Int lda, Stride stride_a, In b, int type_b, Int ldb,                \
                      Stride stride_b, In beta, void *c, int type_c, Int ldc, Stride stride_c, Int count, int compute, \
                      int algo),                                                                                       \
                     (HEAD_NAMES, a, type_a, lda, stride_a, b, type_b, ldb, stride_b, beta, c, type_c, ldc, stride_c,  \
                      count, compute, algo),                                                                           \
                     describe(call, major, Gemm{GEMM_NAMES}, GIVEN, STRIDED))

#define GEMV_PARAMETERS(Int) GEMV_HEAD(Int), In a, Int lda, In x, Int incx, In beta, void *y, Int incy
#define GEMV(Int, name, types)                                                                                         \
    EXPLORER_GEMM_HOOK(libcublas, name, (GEMV_PARAMETERS(Int)), (GEMV_NAMES),                                            \
                     describe(call, major, Gemv{GEMV_NAMES}, types, ONE))
#define GEMV_ARRAYS(Int, name, types)                                                                                  \
    EXPLORER_GEMM_HOOK(libcublas, name, (GEMV_PARAMETERS(Int), Int count), (GEMV_NAMES, count),                          \
                     describe(call, major, Gemv{GEMV_NAMES}, types, ARRAYS))
#define GEMV_STRIDED(Int, name, types)                                                                                 \
    EXPLORER_GEMM_HOOK(libcublas, name,                                                                                  \
                     (GEMV_HEAD(Int), In a, Int lda, Stride stride_a, In x, Int incx, Stride stride_b, In beta,        \
                      void *y, Int incy, Stride stride_c, Int count),                                                  \
                     (handle, op, rows, cols, alpha, a, lda, stride_a, x, incx, stride_b, beta, y, incy, stride_c,     \
                      count),                                                                                          \
                     describe(call, major, Gemv{GEMV_NAMES}, types, STRIDED))

#define BOTH_WIDTHS(form, name) form(int, name) form(std::int64_t, name##_64)
#define BOTH_WIDTHS_OF(types, form, name) form(int, name, (types)) form(std::int64_t, name##_64, (types))
#define BATCHED_GEMM(letter, types)                                                                                    \
    BOTH_WIDTHS_OF(types, TYPED_ARRAYS, cublas##letter##gemmBatched)                                                   \
    BOTH_WIDTHS_OF(types, TYPED_STRIDED, cublas##letter##gemmStridedBatched)
#define BATCHED_GEMV(letters, types)                                                                                   \
    BOTH_WIDTHS_OF(types, GEMV_ARRAYS, cublas##letters##gemvBatched)                                                   \
    BOTH_WIDTHS_OF(types, GEMV_STRIDED, cublas##letters##gemvStridedBatched)
#define EVERY_FORM(letter, type)                                                                                       \
    BOTH_WIDTHS_OF(all(type), TYPED_GEMM, cublas##letter##gemm_v2)                                                     \
    BOTH_WIDTHS_OF(all(type), GEMV, cublas##letter##gemv_v2)                                                           \
    BATCHED_GEMM(letter, all(type))                                                                                    \
    BATCHED_GEMV(letter, all(type))

EVERY_FORM(S, f32)
EVERY_FORM(D, f64)
EVERY_FORM(C, c64)
EVERY_FORM(Z, c128)
BOTH_WIDTHS_OF(all(f16), TYPED_GEMM, cublasHgemm)
BATCHED_GEMM(H, all(f16))
BATCHED_GEMV(HSH, (Types{f16, f16, f16, in_f32}))
BATCHED_GEMV(HSS, (Types{f16, f16, f32, in_f32}))
BATCHED_GEMV(TST, (Types{bf16, bf16, bf16, in_f32}))
BATCHED_GEMV(TSS, (Types{bf16, bf16, f32, in_f32}))
BOTH_WIDTHS(SINGLE_EX, cublasSgemmEx)
BOTH_WIDTHS(SINGLE_EX, cublasCgemmEx)
BOTH_WIDTHS(EX_GEMM, cublasGemmEx)
BOTH_WIDTHS(EX_ARRAYS, cublasGemmBatchedEx)
BOTH_WIDTHS(EX_STRIDED, cublasGemmStridedBatchedEx)
// clang-format on
