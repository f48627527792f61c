// One product through an exported header, for header.py. It gives the name of the pick as a number, or -1.

#include "plan.hpp"

#include <cstdlib>

extern "C" __attribute__((visibility("default"))) int run_product(const std::int64_t *words, void **at, double alpha,
                                                                  double beta, bool on_device) {
    using namespace explorer_plan;
    static cublasLtHandle_t handle = nullptr;
    static void *workspace = nullptr;
    const auto narrow = [&](int index) { return static_cast<int>(words[index]); };
    Problem p(narrow(0), narrow(1), narrow(2), static_cast<cudaDataType_t>(words[6]));
    if (handle == nullptr && (cublasLtCreate(&handle) != 0 || cudaMalloc(&workspace, p.workspace_limit) != 0))
        return -100;
    p.batch = narrow(3);
    p.transa = static_cast<cublasOperation_t>(words[4]);
    p.transb = static_cast<cublasOperation_t>(words[5]);
    p.type_c = static_cast<cudaDataType_t>(words[8]);
    p.compute = static_cast<cublasComputeType_t>(words[9]);
    std::tie(p.lda, p.ldb, p.ldc) = std::tie(words[10], words[11], words[12]);
    std::tie(p.stride_a, p.stride_b, p.stride_c) = std::tie(words[13], words[14], words[15]);
    p.pointer_array_alignment = words[16] != 0 ? 16 : 0;
    p.epilogue = static_cast<cublasLtEpilogue_t>(words[17]);
    p.type_bias = narrow(18);
    p.scaling = static_cast<Scaling>(words[19]);
    p.alpha = alpha;
    p.beta = beta;
    Gemm gemm;
    const Operands operands{at[0], at[1], at[2], at[3], at[4], at[5], at[6], at[7], on_device, at[8]};
    cublasStatus_t status = prepare(gemm, handle, p);
    if (status == CUBLAS_STATUS_SUCCESS) status = gemm.run(operands, workspace, p.workspace_limit, nullptr);
    if (status != CUBLAS_STATUS_SUCCESS) return -100 - status;
    return gemm.last_pick() != nullptr ? std::atoi(gemm.last_pick()->name) : -1;
}
