// Runs an exported plan as a user's program would. Prints `key<TAB>value` lines for test_export.py.

#include "plan.hpp"

#include <cublas_v2.h>
#include <cuda.h>
#include <cuda_bf16.h>

#include <cmath>
#include <cstdlib>
#include <random>

static void must(int code, int line, const char *call) {
    if (!code) return;
    std::fprintf(stderr, "line %d: %s gave %d\n", line, call, code);
    std::exit(1);
}
#define MUST(call) must(call, __LINE__, #call)

// Looked up at run time, since not every toolkit has a libcuda to link with.
static void *driver_function(const char *name) {
    void *function = nullptr;
    MUST(cudaGetDriverEntryPointByVersion(name, &function, 12040, cudaEnableDefault, nullptr));
    must(!function, __LINE__, name);
    return function;
}
#define DRIVER(name) reinterpret_cast<decltype(&name)>(driver_function(#name))

using explorer_plan::Gemm;
using explorer_plan::Problem;

static cudaStream_t stream;
static cublasLtHandle_t lt;

template <typename T> T *allocate(size_t count) {
    void *pointer = nullptr;
    MUST(cudaMalloc(&pointer, std::max<size_t>(count, 1) * sizeof(T)));
    return static_cast<T *>(pointer);
}

// Entries of -1, 0 and 1, whose sums are exact in any order.
template <typename T> struct Input {
    std::vector<float> host;
    T *device;

    Input(size_t count, size_t offset, unsigned seed) : host(count), device(allocate<T>(count + offset) + offset) {
        std::mt19937 random(seed);
        std::vector<T> typed(count);
        for (size_t i = 0; i < count; ++i) typed[i] = T(host[i] = float(random() % 3) - 1);
        MUST(cudaMemcpy(device, typed.data(), count * sizeof(T), cudaMemcpyHostToDevice));
    }
};

template <typename Calls> cudaGraph_t capture(Calls calls) {
    cudaGraph_t graph;
    MUST(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    calls();
    MUST(cudaStreamEndCapture(stream, &graph));
    return graph;
}

// Through the driver: the runtime cannot describe a kernel that a library has loaded.
static void print_kernels(const char *label, cudaGraph_t graph) {
    size_t count = 0;
    MUST(DRIVER(cuGraphGetNodes)(graph, nullptr, &count));
    std::vector<CUgraphNode> nodes(count);
    MUST(DRIVER(cuGraphGetNodes)(graph, nodes.data(), &count));
    for (CUgraphNode node : nodes) {
        CUgraphNodeType type;
        MUST(DRIVER(cuGraphNodeGetType)(node, &type));
        if (type != CU_GRAPH_NODE_TYPE_KERNEL) continue;
        CUDA_KERNEL_NODE_PARAMS launch{};
        MUST(DRIVER(cuGraphKernelNodeGetParams)(node, &launch));
        const char *name = nullptr;
        MUST(launch.func ? DRIVER(cuFuncGetName)(&name, launch.func) : DRIVER(cuKernelGetName)(&name, launch.kern));
        std::printf("%s.kernel\t%s\n", label, name);
    }
}

// For a packed NN or TN problem. `offset` moves every operand by that many elements.
template <typename T> void check(const char *label, const Problem &p, size_t offset = 0) {
    const size_t m = p.m, n = p.n, k = p.k, batch = p.batch, outputs = m * n * batch;
    const Input<T> a(m * k * batch, offset, 1), b(k * n * batch, offset, 2);
    T *c = allocate<T>(outputs + offset) + offset;
    Gemm gemm;
    MUST(explorer_plan::prepare(gemm, lt, p));
    char *workspace = allocate<char>(gemm.workspace_bytes());
    const auto call = [&] { MUST(gemm.run(a.device, b.device, c, workspace, gemm.workspace_bytes(), stream)); };
    MUST(cudaDeviceSynchronize());
    call();
    MUST(cudaStreamSynchronize(stream));

    cudaGraph_t graph = capture(call);
    print_kernels(label, graph);
    cudaGraphExec_t replay;
    MUST(cudaGraphInstantiateWithFlags(&replay, graph, 0));
    MUST(cudaMemsetAsync(c, 0xff, outputs * sizeof(T), stream));  // NaN in both types
    MUST(cudaGraphLaunch(replay, stream));
    MUST(cudaStreamSynchronize(stream));
    std::vector<T> got(outputs);
    MUST(cudaMemcpy(got.data(), c, outputs * sizeof(T), cudaMemcpyDeviceToHost));

    std::mt19937 random(3);
    int wrong = 0;
    for (int sample = 0; sample < 2000; ++sample) {
        const size_t at = sample == 0 ? 0 : sample == 1 ? outputs - 1 : random() % outputs;
        const size_t row = at % m, col = at / m % n, entry = at / (m * n);
        float wanted = 0;
        for (size_t i = 0; i < k; ++i)
            wanted += a.host[entry * m * k + (p.transa == CUBLAS_OP_N ? i * m + row : row * k + i)] *
                      b.host[entry * k * n + col * k + i];
        wrong += !(std::fabs(float(got[at]) - wanted) <= std::fabs(wanted) / 128);
    }
    const char *sources[] = {"heuristic", "algo", "generated"};
    std::printf("%s.wrong\t%d\n", label, wrong);
    std::printf("%s.source\t%s\n", label, sources[static_cast<int>(gemm.last_source())]);
    std::printf("%s.stale\t%s\n", label, gemm.stale() ? gemm.stale() : "no");
}

// Each call has operands of its own, and together they are several times any L2 cache.
template <typename Call> void print_cold_us(const char *label, const Problem &p, Call call) {
    constexpr int sets = 16, rounds = 11;
    const size_t count = size_t(p.m) * p.m * p.batch;
    const Input<float> first(count, 0, 4);
    std::vector<float *> operands(3 * sets);
    for (float *&each : operands) {
        each = allocate<float>(count);
        MUST(cudaMemcpy(each, first.device, count * sizeof(float), cudaMemcpyDeviceToDevice));
    }
    MUST(cudaDeviceSynchronize());
    const auto calls = [&] {
        for (int i = 0; i < 3 * sets; i += 3) call(operands[i], operands[i + 1], operands[i + 2]);
    };
    calls();
    MUST(cudaStreamSynchronize(stream));
    cudaGraphExec_t replay;
    MUST(cudaGraphInstantiateWithFlags(&replay, capture(calls), 0));
    cudaEvent_t start, stop;
    MUST(cudaEventCreate(&start));
    MUST(cudaEventCreate(&stop));
    std::vector<float> ms(rounds);
    for (float &each : ms) {
        MUST(cudaGraphLaunch(replay, stream));  // keeps the GPU busy while the timed replay is launched
        MUST(cudaEventRecord(start, stream));
        MUST(cudaGraphLaunch(replay, stream));
        MUST(cudaEventRecord(stop, stream));
        MUST(cudaEventSynchronize(stop));
        MUST(cudaEventElapsedTime(&each, start, stop));
    }
    std::sort(ms.begin(), ms.end());
    std::printf("%s.us\t%.2f\n", label, ms[rounds / 2] * 1000 / sets);
    for (float *each : operands) MUST(cudaFree(each));
}

static void time_both(const Problem &p) {
    Gemm gemm;
    MUST(explorer_plan::prepare(gemm, lt, p));
    const size_t room = p.workspace_limit;
    char *workspace = allocate<char>(room);
    print_cold_us("pick", p, [&](float *a, float *b, float *c) { MUST(gemm.run(a, b, c, workspace, room, stream)); });

    cublasHandle_t blas;
    MUST(cublasCreate(&blas));
    MUST(cublasSetStream(blas, stream));  // this resets the workspace, so it comes first
    MUST(cublasSetWorkspace(blas, workspace, room));
    const float one = 1, zero = 0;
    const int dim = p.m, stride = dim * dim;
    print_cold_us("default", p, [&](float *a, float *b, float *c) {
        MUST(cublasGemmStridedBatchedEx(blas, CUBLAS_OP_N, CUBLAS_OP_N, dim, dim, dim, &one, a, CUDA_R_32F, dim, stride,
                                        b, CUDA_R_32F, dim, stride, &zero, c, CUDA_R_32F, dim, stride, p.batch,
                                        CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
    });
}

int main() {
    MUST(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    MUST(cublasLtCreate(&lt));
    Problem linear(4096, 16, 4096, CUDA_R_16BF), small(5, 5, 5);
    linear.transa = CUBLAS_OP_T;
    small.batch = 100000;
    Problem in_range = small, out_of_range = small;
    in_range.batch = 77777;
    out_of_range.batch = 100;

    check<__nv_bfloat16>("linear", linear);
    check<float>("small", small);
    check<float>("in_range", in_range);
    check<float>("out_of_range", out_of_range);
    check<float>("misaligned", small, 1);
    time_both(small);
}
