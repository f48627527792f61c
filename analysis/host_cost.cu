// What the interposer adds to a call on the host, in µs. Each call is made in turns through its stand-in and straight to
// the library, in one process.
//
//     nvcc -O2 analysis/host_cost.cu -lcublas -lcublasLt -o host_cost
//     explorer record --out rec -- ./host_cost record && explorer tune rec --out plan.json
//     explorer run --plan plan.json -- ./host_cost

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cublasLt.h>
#include <cublas_v2.h>
#include <dlfcn.h>
#include <string>
#include <vector>

constexpr int calls = 50, rounds = 400;
constexpr size_t workspace_bytes = 32 << 20;

// dlvsym has no stand-in, so it gives the library's own function.
template <typename Function> Function *original(const char *library, const char *name, Function *) {
    const std::string file = library + std::to_string(CUBLAS_VER_MAJOR);
    return reinterpret_cast<Function *>(dlvsym(dlopen(file.c_str(), RTLD_LAZY), name, file.c_str()));
}

static double median(std::vector<double> values) {
    std::sort(values.begin(), values.end());
    return values[values.size() / 2];
}

template <typename Function, typename Call>
void measure(const char *label, bool is_recording, Function *ours, Function *theirs, Call call) {
    if (is_recording) return void(call(ours));
    std::vector<double> us[2], extra;
    for (int round = 0; round < rounds; ++round) {
        for (const int side : {round % 2, 1 - round % 2}) {
            cudaDeviceSynchronize();
            const auto began = std::chrono::steady_clock::now();
            for (int i = 0; i < calls; ++i)
                if (call(side ? ours : theirs) != CUBLAS_STATUS_SUCCESS) std::exit(1);
            us[side].push_back(std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - began).count() / calls);
        }
        extra.push_back(us[1].back() - us[0].back());
    }
    std::printf("{\"call\": \"%s\", \"library_us\": %.2f, \"extra_us\": %.3f}\n", label, median(us[0]), median(extra));
}

int main(int count, char **) {
    const bool is_recording = count > 1;
    const float one = 1, zero = 0;
    float *memory[4];
    for (float *&each : memory) cudaMalloc(&each, workspace_bytes), cudaMemset(each, 0, workspace_bytes);
    cublasHandle_t handle;
    cublasLtHandle_t lt;
    cublasCreate(&handle), cublasLtCreate(&lt);
    cublasSetWorkspace(handle, memory[3], workspace_bytes);

    for (const bool misses : {false, true}) {
        if (misses && is_recording) break;
        const std::string outcome = misses ? ", missed" : ", served";
        const int dim = misses ? 7 : 6, m = misses ? 56 : 48, n = 8, k = 5120;
        measure(("cublasSgemmStridedBatched" + outcome).c_str(), is_recording, cublasSgemmStridedBatched,
                original("libcublas.so.", "cublasSgemmStridedBatched", cublasSgemmStridedBatched), [&](auto *function) {
                    return function(handle, CUBLAS_OP_N, CUBLAS_OP_N, dim, dim, dim, &one, memory[0], dim, dim * dim,
                                    memory[1], dim, dim * dim, &zero, memory[2], dim, dim * dim, 2000);
                });
        measure(("cublasSgemmEx" + outcome).c_str(), is_recording, cublasSgemmEx,
                original("libcublas.so.", "cublasSgemmEx", cublasSgemmEx), [&](auto *function) {
                    return function(handle, CUBLAS_OP_T, CUBLAS_OP_N, m, n, k, &one, memory[0], CUDA_R_16BF, k, memory[1],
                                    CUDA_R_16BF, k, &zero, memory[2], CUDA_R_16BF, m);
                });
        const int odd = misses ? 2045 : 2047;  // for a recipe of several launches
        measure(("cublasSgemmEx of an odd size" + outcome).c_str(), is_recording, cublasSgemmEx,
                original("libcublas.so.", "cublasSgemmEx", cublasSgemmEx), [&](auto *function) {
                    return function(handle, CUBLAS_OP_T, CUBLAS_OP_N, 1024, 1024, odd, &one, memory[0], CUDA_R_16BF, odd,
                                    memory[1], CUDA_R_16BF, odd, &zero, memory[2], CUDA_R_16BF, 1024);
                });

        cublasLtMatmulDesc_t how;
        cublasLtMatrixLayout_t a, b, c;
        cublasLtMatmulPreference_t preference;
        cublasLtMatmulHeuristicResult_t choice;
        const cublasOperation_t transposed = CUBLAS_OP_T;
        int found = 0;
        cublasLtMatmulDescCreate(&how, CUBLAS_COMPUTE_32F, CUDA_R_32F);
        cublasLtMatmulDescSetAttribute(how, CUBLASLT_MATMUL_DESC_TRANSA, &transposed, sizeof transposed);
        cublasLtMatrixLayoutCreate(&a, CUDA_R_16BF, k, m, k);
        cublasLtMatrixLayoutCreate(&b, CUDA_R_16BF, k, n, k);
        cublasLtMatrixLayoutCreate(&c, CUDA_R_16BF, m, n, m);
        cublasLtMatmulPreferenceCreate(&preference);
        cublasLtMatmulPreferenceSetAttribute(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &workspace_bytes, sizeof workspace_bytes);
        cublasLtMatmulAlgoGetHeuristic(lt, how, a, b, c, c, preference, 1, &choice, &found);
        for (const bool has_algo : {false, true})
            measure(((has_algo ? "cublasLtMatmul with an algo" : "cublasLtMatmul") + outcome).c_str(), is_recording,
                    cublasLtMatmul, original("libcublasLt.so.", "cublasLtMatmul", cublasLtMatmul), [&](auto *function) {
                        return function(lt, how, &one, memory[0], a, memory[1], b, &zero, memory[2], c, memory[2], c,
                                        has_algo ? &choice.algo : nullptr, memory[3], workspace_bytes, nullptr);
                    });

        // As PyTorch does for each product.
        const auto their_heuristic =
            original("libcublasLt.so.", "cublasLtMatmulAlgoGetHeuristic", cublasLtMatmulAlgoGetHeuristic);
        measure(("the heuristic and cublasLtMatmul" + outcome).c_str(), is_recording, cublasLtMatmul,
                original("libcublasLt.so.", "cublasLtMatmul", cublasLtMatmul), [&](auto *function) {
                    (function == cublasLtMatmul ? cublasLtMatmulAlgoGetHeuristic : their_heuristic)(
                        lt, how, a, b, c, c, preference, 1, &choice, &found);
                    return function(lt, how, &one, memory[0], a, memory[1], b, &zero, memory[2], c, memory[2], c,
                                    &choice.algo, memory[3], workspace_bytes, nullptr);
                });
    }
    return cudaDeviceSynchronize();
}
