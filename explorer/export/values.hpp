// What a program gives to an exported plan, and what it can learn of the picks.
#pragma once

#include <cublasLt.h>
#include <cstddef>
#include <cstdint>

namespace explorer_plan {

enum class Scaling { none, tensor, vector, vec128, block128 };
enum class Source { heuristic, algo, generated };

// C = alpha op(A) op(B) + beta C, `batch` times. Leading dimensions and strides are in elements.
struct Problem {
    static constexpr std::int64_t packed = -1;

    // The other types follow from A's, and may be changed afterwards.
    Problem(int rows, int cols, int depth, cudaDataType_t type = CUDA_R_32F)
        : m(rows), n(cols), k(depth), type_a(type), type_b(type), type_c(type) {
        if (type == CUDA_R_64F || type == CUDA_C_64F) compute = CUBLAS_COMPUTE_64F;
        if (type == CUDA_R_8I) {
            type_c = CUDA_R_32I;
            compute = CUBLAS_COMPUTE_32I;
        }
        if (type == CUDA_R_8F_E4M3 || type == CUDA_R_8F_E5M2) {
            type_c = CUDA_R_16BF;
            scaling = Scaling::tensor;
        }
    }

    int m, n, k, batch = 1;
    cudaDataType_t type_a, type_b, type_c;
    cublasComputeType_t compute = CUBLAS_COMPUTE_32F;
    cublasOperation_t transa = CUBLAS_OP_N, transb = CUBLAS_OP_N;
    std::int64_t lda = packed, ldb = packed, ldc = packed;
    std::int64_t stride_a = packed, stride_b = packed, stride_c = packed;  // 0: the whole batch shares the operand
    double alpha = 1, beta = 0;                                            // for a run() that brings none of its own
    cublasLtEpilogue_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
    Scaling scaling = Scaling::none;
    bool fast_accum = false;
    int sm_count = 0;
    // If not 0, the operands are device arrays of pointers, each a multiple of this: the host cannot read them.
    unsigned pointer_array_alignment = 0;
    std::size_t workspace_limit = std::size_t{32} << 20;
    int type_bias = -1;                 // a cudaDataType_t, or -1 for the library's own choice
    Scaling scaling_b = Scaling::none;  // none: as A's
};

// Device pointers, but for alpha and beta. The bias and the scales are read only if the problem calls for them.
struct Operands {
    const void *a = nullptr, *b = nullptr;
    void *c = nullptr;
    // BGRADA and BGRADB write their gradient to `bias`. For DGELU it is GELU's input, which lies as `c` does.
    const void *bias = nullptr, *scale_a = nullptr, *scale_b = nullptr;
    // In cuBLAS's scale type: float for f32 compute, double for f64, and complex for complex data.
    const void *alpha = nullptr, *beta = nullptr;
    bool scalars_on_device = false;  // both must then be given
    const void *c_in = nullptr;      // what beta multiplies, if that is not `c` itself; it lies as `c` does
};

struct Pick {
    const char *name, *kernel;
    int batch_from, batch_to, n_from, n_to;
    int step;  // of its range, it serves the first size and every so many after it
    Source source;
};

}  // namespace explorer_plan
