// Products on 8 threads and streams, for test_run.py: streams eager|global|thread_local|relaxed|per_thread|full|fork.
// It knows nothing of explorer, and fails if a result is wrong.

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cublas_v2.h>
#include <string>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
#include <vector>

#define MUST(call) ((call) == 0 ? void() : (std::fprintf(stderr, "line %d failed\n", __LINE__), std::_Exit(1)))

constexpr int threads = 8, rounds = 20;
static std::atomic<int> arrived{0};

static void meet(int time) {
    for (++arrived; arrived < time * threads;) std::this_thread::yield();
}

struct Product {
    int m, n, k, batch;
    float value, *a, *b, *c;

    Product(int rows, int cols, int depth, int count, float own) : m(rows), n(cols), k(depth), batch(count), value(own) {
        a = filled(m * k * batch, value), b = filled(k * n * batch, 1), c = filled(m * n * batch, 0);
    }
    static float *filled(size_t count, float with) {
        float *memory = nullptr;
        MUST(cudaMalloc(&memory, 4 * count));
        MUST(cudaMemcpy(memory, std::vector<float>(count, with).data(), 4 * count, cudaMemcpyHostToDevice));
        return memory;
    }
    void add(cublasHandle_t handle) const {
        const float one = 1;
        MUST(cublasSgemmStridedBatched(handle, CUBLAS_OP_T, CUBLAS_OP_N, m, n, k, &one, a, k, m * k, b, k, k * n, &one, c, m, m * n, batch));
    }
    void check(int times) const {
        std::vector<float> got(m * n * batch);
        MUST(cudaMemcpy(got.data(), c, 4 * got.size(), cudaMemcpyDeviceToHost));
        MUST(std::count(got.begin(), got.end(), value * k * times) != long(got.size()));
    }
};

static void work(int number, const std::string &mode) {
    cublasHandle_t handle;
    cudaStream_t stream = cudaStreamPerThread;
    if (mode != "per_thread") MUST(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    MUST(cublasCreate(&handle));
    MUST(cublasSetStream(handle, stream));
    const Product products[] = {{6, 6, 6, 5000, number + 1.f}, {64, 8, 16384, 1, number + 1.f}};
    const bool captures = mode == "global" || mode == "thread_local" || mode == "relaxed";
    int times = rounds;
    MUST(cudaDeviceSynchronize());
    if (mode == "full") {  // a call that the plan lacks has the library load its kernels first
        MUST(cublasSetWorkspace(handle, Product::filled(1024, 0), 4096));
        Product(64, 8, 16380, 1, 0).add(handle);
        products[0].add(handle);
        MUST(cudaStreamSynchronize(stream));
        meet(1);
        void *taken = nullptr;
        for (size_t bytes = size_t{1} << 36; number == 0 && bytes >= 1 << 20;)
            if (cudaMalloc(&taken, bytes) != cudaSuccess) bytes /= 2;
    } else {
        meet(1);
    }
    meet(2);
    // Half of the threads capture their very first calls, while the others run theirs.
    const bool is_capturing = captures && number % 2 == 0;
    if (is_capturing)
        MUST(cudaStreamBeginCapture(stream, mode == "global" ? cudaStreamCaptureModeGlobal : mode == "relaxed" ? cudaStreamCaptureModeRelaxed : cudaStreamCaptureModeThreadLocal));
    meet(3);
    for (int round = 0; round < rounds; ++round)
        for (const Product &each : products) each.add(handle);
    meet(4);
    cudaGraph_t graph = nullptr, clone = nullptr;
    if (is_capturing) MUST(cudaStreamEndCapture(stream, &graph));
    meet(5);
    if (is_capturing) {
        cudaGraphExec_t replay;
        MUST(cudaGraphClone(&clone, graph));
        MUST(cudaGraphInstantiate(&replay, clone, 0));
        MUST(cudaGraphDestroy(graph));
        MUST(cudaGraphDestroy(clone));
        for (times = 0; times < 3 * rounds; times += rounds) MUST(cudaGraphLaunch(replay, stream));
    }
    MUST(cudaStreamSynchronize(stream));
    products[0].check(times + (mode == "full"));
    products[1].check(times);
}

int main(int, char **argv) {
    const std::string mode = argv[1];
    const pid_t child = mode == "fork" ? fork() : 0;
    std::vector<std::thread> all;
    for (int number = 0; number < threads; ++number) all.emplace_back(work, number, mode);
    for (std::thread &each : all) each.join();
    int status = 0;
    if (child > 0) waitpid(child, &status, 0);
    return status != 0;
}
