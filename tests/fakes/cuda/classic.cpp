// A cuBLAS whose GEMM and gemv calls multiply on the host. It is compiled against NVIDIA's own declarations.

#include "fake.hpp"

#include <cublasLt.h>
#include <cublas_v2.h>

struct cublasContext {
    cudaStream_t stream = nullptr;
    cublasPointerMode_t pointer_mode = CUBLAS_POINTER_MODE_HOST;
    cublasMath_t math_mode = CUBLAS_DEFAULT_MATH;
    int sm_count = 0;
};

namespace {

using Long = std::int64_t;

struct Stored {
    const void *data;
    int type;
    Long ld, stride = 0;
};

int scale_of(int type, int compute) {
    if (type == CUDA_C_32F || type == CUDA_C_64F || type == CUDA_R_64F) return type;
    return compute == CUBLAS_COMPUTE_16F ? CUDA_R_16F : CUDA_R_32F;
}

// A batch count below 0 stands for arrays of pointers.
cublasStatus_t gemm(cublasHandle_t handle, const char *name, int op_a, int op_b, Long m, Long n, Long k,
                    const void *alpha, Stored a, Stored b, const void *beta, Stored c, int compute, Long batch = 1,
                    Long c_step = 1) {
    if (m < 0 || a.ld < (op_a == CUBLAS_OP_N ? m : k)) return CUBLAS_STATUS_INVALID_VALUE;
    const FakeMatrix result{c.data, c.type, 0, c_step, c.ld, c.stride};
    const FakeProduct product{m,
                              n,
                              k,
                              std::abs(batch),
                              batch < 0,
                              {a.data, a.type, op_a, 1, a.ld, a.stride},
                              {b.data, b.type, op_b, 1, b.ld, b.stride},
                              result,
                              result,
                              {},
                              scale_of(a.type, compute),
                              alpha,
                              beta,
                              false,
                              1,
                              handle->stream,
                              handle->pointer_mode == CUBLAS_POINTER_MODE_DEVICE};
    fake_enqueue(&product);
    fake_take_time("classic_us");
    fake_log((std::string("classic name=") + name).c_str());
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t gemv(cublasHandle_t handle, const char *name, int op, Long rows, Long cols, const void *alpha, Stored a,
                    Stored x, const void *beta, Stored y, Long batch = 1) {
    const bool plain = op == CUBLAS_OP_N;
    return gemm(handle, name, op, CUBLAS_OP_T, plain ? rows : cols, 1, plain ? cols : rows, alpha, a, x, beta, y, 0,
                batch, y.ld);
}

template <typename Int>
cublasStatus_t grouped(cublasHandle_t handle, const char *name, const cublasOperation_t *op_a,
                       const cublasOperation_t *op_b, const Int *m, const Int *n, const Int *k, const void *alpha,
                       const void *a, int ta, const Int *lda, const void *b, int tb, const Int *ldb, const void *beta,
                       const void *c, int tc, const Int *ldc, Int count, const Int *sizes) {
    if (n == nullptr) return CUBLAS_STATUS_INVALID_VALUE;
    const auto at = [](const void *array, Long bytes) { return static_cast<const char *>(array) + bytes; };
    for (Long i = 0, first = 0, width = ta == CUDA_R_64F ? 8 : 4; i < count; first += 8 * sizes[i++])
        gemm(handle, name, op_a[i], op_b[i], m[i], n[i], k[i], at(alpha, i * width), {at(a, first), ta, lda[i]},
             {at(b, first), tb, ldb[i]}, at(beta, i * width), {at(c, first), tc, ldc[i]}, 0, -sizes[i]);
    return CUBLAS_STATUS_SUCCESS;
}

}  // namespace

// clang-format off
#define HEAD(Int, Scale) cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, Int m, Int n, Int k, const Scale *alpha
#define SIZES handle, __func__, op_a, op_b, m, n, k, alpha
#define V_HEAD(Int, Scale) cublasHandle_t handle, cublasOperation_t op, Int m, Int n, const Scale *alpha

#define GEMM(Int, name, T, type, compute)                                                                              \
    cublasStatus_t name(HEAD(Int, T), const T *a, Int lda, const T *b, Int ldb, const T *beta, T *c, Int ldc) {        \
        return gemm(SIZES, {a, type, lda}, {b, type, ldb}, beta, {c, type, ldc}, compute);                             \
    }
#define BATCHED_GEMM(Int, W, L, T, type, compute)                                                                      \
    cublasStatus_t cublas##L##gemmBatched##W(HEAD(Int, T), const T *const a[], Int lda, const T *const b[], Int ldb,   \
                                             const T *beta, T *const c[], Int ldc, Int count) {                        \
        return gemm(SIZES, {a, type, lda}, {b, type, ldb}, beta, {c, type, ldc}, compute, -count);                     \
    }                                                                                                                  \
    cublasStatus_t cublas##L##gemmStridedBatched##W(HEAD(Int, T), const T *a, Int lda, long long sa, const T *b,       \
        Int ldb, long long sb, const T *beta, T *c, Int ldc, long long sc, Int count) {                                \
        return gemm(SIZES, {a, type, lda, sa}, {b, type, ldb, sb}, beta, {c, type, ldc, sc}, compute, count);          \
    }
#define BATCHED_GEMV(Int, W, L, Scale, T, type, Out, out)                                                              \
    cublasStatus_t cublas##L##gemvBatched##W(V_HEAD(Int, Scale), const T *const a[], Int lda, const T *const x[],      \
                                             Int incx, const Scale *beta, Out *const y[], Int incy, Int count) {       \
        return gemv(handle, __func__, op, m, n, alpha, {a, type, lda}, {x, type, incx}, beta, {y, out, incy}, -count);         \
    }                                                                                                                  \
    cublasStatus_t cublas##L##gemvStridedBatched##W(V_HEAD(Int, Scale), const T *a, Int lda, long long sa, const T *x, \
        Int incx, long long sx, const Scale *beta, Out *y, Int incy, long long sy, Int count) {                        \
        return gemv(handle, __func__, op, m, n, alpha, {a, type, lda, sa}, {x, type, incx, sx}, beta, {y, out, incy, sy}, count); \
    }
#define G_HEAD(Int, Scale) cublasHandle_t handle, const cublasOperation_t op_a[], const cublasOperation_t op_b[], const Int m[], const Int n[], const Int k[], const Scale *alpha
#define GROUPED(Int, name, T, type)                                                                                    \
    cublasStatus_t name(G_HEAD(Int, T), const T *const a[], const Int lda[], const T *const b[], const Int ldb[],      \
                        const T *beta, T *const c[], const Int ldc[], Int count, const Int sizes[]) {                  \
        return grouped(SIZES, a, type, lda, b, type, ldb, beta, c, type, ldc, count, sizes);                           \
    }
#define TYPED(Int, W, L, T, type)                                                                                      \
    GEMM(Int, cublas##L##gemm_v2##W, T, type, 0)                                                                       \
    BATCHED_GEMM(Int, W, L, T, type, 0)                                                                                \
    BATCHED_GEMV(Int, W, L, T, T, type, T, type)                                                                       \
    cublasStatus_t cublas##L##gemv_v2##W(V_HEAD(Int, T), const T *a, Int lda, const T *x, Int incx, const T *beta,     \
                                         T *y, Int incy) {                                                             \
        return gemv(handle, __func__, op, m, n, alpha, {a, type, lda}, {x, type, incx}, beta, {y, type, incy});                \
    }
#define EX_OPERANDS(Int, In, Scale, Out) In a, cudaDataType ta, Int lda, In b, cudaDataType tb, Int ldb, const Scale *beta, Out c, cudaDataType tc, Int ldc
#define EX_VALUES {a, ta, lda}, {b, tb, ldb}, beta, {c, tc, ldc}
#define EVERY_FORM(Int, W)                                                                                             \
    TYPED(Int, W, S, float, CUDA_R_32F)                                                                                \
    TYPED(Int, W, D, double, CUDA_R_64F)                                                                               \
    TYPED(Int, W, C, cuComplex, CUDA_C_32F)                                                                            \
    TYPED(Int, W, Z, cuDoubleComplex, CUDA_C_64F)                                                                      \
    GEMM(Int, cublasHgemm##W, __half, CUDA_R_16F, CUBLAS_COMPUTE_16F)                                                  \
    BATCHED_GEMM(Int, W, H, __half, CUDA_R_16F, CUBLAS_COMPUTE_16F)                                                    \
    BATCHED_GEMV(Int, W, HSH, float, __half, CUDA_R_16F, __half, CUDA_R_16F)                                           \
    BATCHED_GEMV(Int, W, HSS, float, __half, CUDA_R_16F, float, CUDA_R_32F)                                            \
    BATCHED_GEMV(Int, W, TST, float, __nv_bfloat16, CUDA_R_16BF, __nv_bfloat16, CUDA_R_16BF)                           \
    BATCHED_GEMV(Int, W, TSS, float, __nv_bfloat16, CUDA_R_16BF, float, CUDA_R_32F)                                    \
    GROUPED(Int, cublasSgemmGroupedBatched##W, float, CUDA_R_32F)                                                      \
    GROUPED(Int, cublasDgemmGroupedBatched##W, double, CUDA_R_64F)                                                     \
    cublasStatus_t cublasGemmGroupedBatchedEx##W(G_HEAD(Int, void), const void *const a[], cudaDataType ta,            \
        const Int lda[], const void *const b[], cudaDataType tb, const Int ldb[], const void *beta, void *const c[],   \
        cudaDataType tc, const Int ldc[], Int count, const Int sizes[], cublasComputeType_t) {                         \
        return grouped(SIZES, a, ta, lda, b, tb, ldb, beta, c, tc, ldc, count, sizes);                                 \
    }                                                                                                                  \
    cublasStatus_t cublasSgemmEx##W(HEAD(Int, float), EX_OPERANDS(Int, const void *, float, void *)) {                 \
        return gemm(SIZES, EX_VALUES, 0);                                                                              \
    }                                                                                                                  \
    cublasStatus_t cublasCgemmEx##W(HEAD(Int, cuComplex), EX_OPERANDS(Int, const void *, cuComplex, void *)) {         \
        return gemm(SIZES, EX_VALUES, 0);                                                                              \
    }                                                                                                                  \
    cublasStatus_t cublasGemmEx##W(HEAD(Int, void), EX_OPERANDS(Int, const void *, void, void *),                      \
                                   cublasComputeType_t compute, cublasGemmAlgo_t) {                                    \
        return gemm(SIZES, EX_VALUES, compute);                                                                        \
    }                                                                                                                  \
    cublasStatus_t cublasGemmBatchedEx##W(HEAD(Int, void), EX_OPERANDS(Int, const void *const *, void, void *const *), \
                                          Int count, cublasComputeType_t compute, cublasGemmAlgo_t) {                  \
        return gemm(SIZES, EX_VALUES, compute, -count);                                                                \
    }                                                                                                                  \
    cublasStatus_t cublasGemmStridedBatchedEx##W(HEAD(Int, void), const void *a, cudaDataType ta, Int lda,             \
        long long sa, const void *b, cudaDataType tb, Int ldb, long long sb, const void *beta, void *c,                \
        cudaDataType tc, Int ldc, long long sc, Int count, cublasComputeType_t compute, cublasGemmAlgo_t) {            \
        return gemm(SIZES, {a, ta, lda, sa}, {b, tb, ldb, sb}, beta, {c, tc, ldc, sc}, compute, count);                \
    }
#define SETTING(Type, member, setter, getter)                                                                          \
    cublasStatus_t setter(cublasHandle_t handle, Type value) { return handle->member = value, CUBLAS_STATUS_SUCCESS; } \
    cublasStatus_t getter(cublasHandle_t handle, Type *value) { return *value = handle->member, CUBLAS_STATUS_SUCCESS; }

EVERY_FORM(int, )
EVERY_FORM(int64_t, _64)
SETTING(cudaStream_t, stream, cublasSetStream, cublasGetStream)
SETTING(cublasPointerMode_t, pointer_mode, cublasSetPointerMode, cublasGetPointerMode)
SETTING(cublasMath_t, math_mode, cublasSetMathMode, cublasGetMathMode)
SETTING(int, sm_count, cublasSetSmCountTarget, cublasGetSmCountTarget)
// clang-format on

cublasStatus_t cublasCreate(cublasHandle_t *handle) { return *handle = new cublasContext, CUBLAS_STATUS_SUCCESS; }
cublasStatus_t cublasDestroy(cublasHandle_t handle) { return delete handle, CUBLAS_STATUS_SUCCESS; }
cublasStatus_t cublasSetWorkspace(cublasHandle_t, void *, size_t) { return CUBLAS_STATUS_SUCCESS; }

// It goes on into a GEMM through the dynamic linker, as some of the library's own functions do.
cublasStatus_t cublasSsyrk(cublasHandle_t handle, cublasFillMode_t, cublasOperation_t, int n, int k, const float *alpha,
                           const float *a, int lda, const float *beta, float *c, int ldc) {
    const cublasStatus_t status =
        cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_T, n, n, k, alpha, a, lda, a, lda, beta, c, ldc);
    fake_add("syrks", 1);
    return status;
}
