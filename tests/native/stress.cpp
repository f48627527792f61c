// The library under a sanitizer, on the fakes: threads, captures and plans that come and go. Its plan is the file in
// argv[1]: a 4×4×4 f32 product with a bias, and one without whose algo needs a workspace.

#include "../../explorer/native/interposer/counters.hpp"
#include "../fakes/cuda/fake.hpp"

#include <cublasLt.h>
#include <cublas_v2.h>
#include <cuda.h>
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <thread>
#include <vector>

extern "C" {
void *explorer_open_plan(const void *, std::size_t);
void explorer_close_plan(void *);
void *explorer_open_session(void *);
void explorer_close_session(void *);
bool explorer_enter(void *);
void explorer_leave(void *);
int explorer_rebind(const char *);
std::size_t explorer_rows(void *, char *, std::size_t);
}

#define CHECK(holds) ((holds) ? void() : (std::printf("line %d: %s\n", __LINE__, #holds), std::exit(1)))

namespace {

struct alignas(16) Square {
    float at[16];

    explicit Square(float value) { std::fill_n(at, 16, value); }
    [[nodiscard]] bool is(float value) const { return std::count(at, at + 16, value) == 16; }
};

const float one = 1, zero = 0;

// A captured call runs only when its graph is launched.
void classic(cublasHandle_t handle, float value, bool is_captured = false) {
    Square a(value), b(2), c(0);
    CHECK(cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, 4, 4, 4, &one, a.at, 4, b.at, 4, &zero, c.at, 4) == 0);
    CHECK(c.is(is_captured ? 0 : 8 * value));
}

void invalid(cublasHandle_t handle, int m) {
    Square x(1);
    CHECK(cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, m, 4, 4, &one, x.at, 4, x.at, 4, &zero, x.at, 4) ==
          CUBLAS_STATUS_INVALID_VALUE);
}

void biased(float value) {
    Square a(1), b(2), d(0), bias(value);
    cublasLtMatmulDescOpaque_t how;
    cublasLtMatrixLayoutOpaque_t square;
    const cublasLtEpilogue_t epilogue = CUBLASLT_EPILOGUE_BIAS;
    const void *at = bias.at;
    cublasLtMatmulDescInit(&how, CUBLAS_COMPUTE_32F, CUDA_R_32F);
    cublasLtMatmulDescSetAttribute(&how, CUBLASLT_MATMUL_DESC_EPILOGUE, &epilogue, sizeof epilogue);
    cublasLtMatmulDescSetAttribute(&how, CUBLASLT_MATMUL_DESC_BIAS_POINTER, &at, sizeof at);
    cublasLtMatrixLayoutInit(&square, CUDA_R_32F, 4, 4, 4);
    auto *const handle = reinterpret_cast<cublasLtHandle_t>(&how);
    cublasLtMatmulPreferenceOpaque_t preference;
    cublasLtMatmulHeuristicResult_t choice;
    int found = 0;
    std::array<char, 4096> workspace{};
    const std::size_t room = workspace.size();
    cublasLtMatmulPreferenceInit(&preference);
    cublasLtMatmulPreferenceSetAttribute(&preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &room, sizeof room);
    cublasLtMatmulAlgoGetHeuristic(handle, &how, &square, &square, &square, &square, &preference, 1, &choice, &found);
    CHECK(found == 1 && cublasLtMatmul(handle, &how, &one, a.at, &square, b.at, &square, &zero, d.at, &square, d.at,
                                       &square, &choice.algo, workspace.data(), room, nullptr) == 0);
    CHECK(d.is(8 + value));
}

void work(int number) {
    cublasHandle_t handle = nullptr;
    auto *const stream = reinterpret_cast<cudaStream_t>(&handle);
    cublasCreate(&handle);
    cublasSetStream(handle, stream);
    for (int round = 0; round < 100; ++round) {
        CUgraph graph = nullptr;
        if (round % 10 == 0) cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
        classic(handle, static_cast<float>(number), round % 10 == 0);
        classic(handle, 1, round % 10 == 0);
        biased(static_cast<float>(number));
        if (round % 10 == 0 && cuStreamEndCapture(stream, &graph) == CUDA_SUCCESS) cuGraphDestroy(graph);
    }
    cublasDestroy(handle);
}

std::size_t count(const std::string &text, const std::string &part) {
    std::size_t found = 0;
    for (std::size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++found;
    return found;
}

template <typename Work> void with_plan(const std::string &words, Work work) {
    void *plan = explorer_open_plan(words.data(), words.size()), *session = explorer_open_session(plan);
    explorer_close_plan(plan);
    explorer_enter(session);
    work(session);
    explorer_leave(session);
    explorer_close_session(session);
}

template <typename Work> void in_threads(Work work) {
    std::vector<std::thread> threads;
    for (int number = 0; number < 8; ++number) threads.emplace_back(work, number);
    for (std::thread &each : threads) each.join();
}

}  // namespace

int main(int, char **argv) {
    std::ifstream file(argv[1], std::ios::binary);
    const std::string words(std::istreambuf_iterator<char>(file), {});
    cublasHandle_t handle = nullptr;
    cublasCreate(&handle);
    CHECK(explorer_rebind("") > 0);

    // A plan that is cut off or has a word changed is refused, or at least read within its bounds.
    for (std::size_t at = 0; at < words.size(); at += 4) {
        const std::vector<char> cut(words.begin(), words.begin() + static_cast<long>(at));
        std::vector<char> changed(words.begin(), words.end());
        changed[at] = static_cast<char>(~changed[at]);
        CHECK(explorer_open_plan(cut.data(), cut.size()) == nullptr);
        explorer_close_plan(explorer_open_plan(changed.data(), changed.size()));
    }

    // Threads on one stream never hold its buffer at once, or the sanitizer would see both write to it.
    with_plan(words, [&](void *) {
        in_threads([&](int) {
            for (int round = 0; round < 100; ++round) classic(handle, 1);
        });
    });
    CHECK(count(fake_take_log(), "lt algo=55") == 8 * 100 && fake_get("buffers") == 1);

    with_plan(words, [&](void *session) {
        in_threads([&](int number) {
            std::vector<char> rows(1 << 16);
            work(number);
            explorer_rows(session, rows.data(), rows.size());
        });
    });
    CHECK(count(fake_take_log(), "lt algo=55") == 8 * 300);

    // Threads that meet the same calls at once, and more of them than are found without a lock, count each exactly.
    with_plan(words, [&](void *session) {
        constexpr int distinct = 5000;
        in_threads([&](int) {
            for (int m = -distinct; m < 0; ++m) invalid(handle, m);
        });
        std::vector<explorer_runtime::Row> rows(2 * distinct);
        explorer_rows(session, reinterpret_cast<char *>(rows.data()), rows.size() * sizeof rows[0]);
        CHECK(std::count_if(rows.begin(), rows.end(), [](const auto &row) { return row.calls == 8; }) == distinct);
    });

    // Each thread with a plan of its own, while one more uses whichever is open.
    in_threads([&](int number) {
        if (number == 0) return work(number);
        for (int round = 0; round < 5; ++round) with_plan(words, [&](void *) { work(number); });
    });

    // New streams take the buffers that are left, so all that follows uses the pool.
    constexpr int kept = 16;
    with_plan(words, [&](void *) {
        for (int made = 1; made <= kept; ++made) fake_set("streams_made", made), classic(handle, 1);
    });
    CHECK(fake_get("buffers") == kept);

    // After more distinct calls than a session remembers, planned ones are still served, whenever they were first met.
    fake_take_log();
    with_plan(words, [&](void *) {
        classic(handle, 1);
        for (int m = -80000; m < 0; ++m) {
            invalid(handle, m);
            if (m % 10000 == 0 && m > -80000) biased(1);
        }
        classic(handle, 2);
    });
    CHECK(count(fake_take_log(), "lt algo=55") == 2 + 7);

    // A graph keeps its scratch when its plan is gone, and gives it back afterwards.
    CUgraph graph = nullptr;
    with_plan(words, [&](void *) {
        cuStreamBeginCapture(nullptr, CU_STREAM_CAPTURE_MODE_GLOBAL);
        classic(handle, 1, true);
        classic(handle, 2, true);
        cuStreamEndCapture(nullptr, &graph);
    });
    CHECK(fake_get("buffers") == kept + 1);
    cuGraphDestroy(graph);

    fake_take_log();
    for (int round = 0; round < 200; ++round)
        with_plan(words, [&](void *) {
            classic(handle, 1);
            biased(1);
        });
    CHECK(count(fake_take_log(), "lt algo=55") == 400);
    CHECK(fake_get("descriptors") == 0 && fake_get("buffers") == kept && fake_get("pooled") == 0 &&
          fake_get("pools") == 1 && fake_get("handles") == 0);
    cublasDestroy(handle);
    std::puts("ok");
}
