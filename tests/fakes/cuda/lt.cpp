// A cuBLASLt that multiplies on the host. An algo needs as many KiB of workspace as its split count less one, and the
// heuristic offers algo 0.

#include "fake.hpp"

#include <cublasLt.h>
#include <unistd.h>
#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <cstring>
#include <thread>

namespace {

// Each attribute's width, by its number. Values lie side by side, as in the library's own plain structs.
template <std::size_t Count> struct Schema {
    std::array<std::size_t, Count> widths;

    [[nodiscard]] std::size_t offset(int attribute) const {
        std::size_t sum = 0;
        for (int i = 0; i < attribute; ++i) sum += widths[static_cast<std::size_t>(i)];
        return sum;
    }
    [[nodiscard]] std::size_t width(int attribute) const {
        return attribute >= 0 && attribute < static_cast<int>(Count) ? widths[static_cast<std::size_t>(attribute)] : 0;
    }
    void clear(void *descriptor) const { std::memset(descriptor, 0, offset(Count)); }
    cublasStatus_t set(void *to, int attribute, const void *value, std::size_t bytes) const {
        if (bytes == 0 || bytes != width(attribute)) return CUBLAS_STATUS_INVALID_VALUE;
        std::memcpy(static_cast<char *>(to) + offset(attribute), value, bytes);
        return CUBLAS_STATUS_SUCCESS;
    }
    cublasStatus_t get(const void *from, int attribute, void *value, std::size_t bytes, std::size_t *written) const {
        if (width(attribute) == 0 || (bytes != 0 && bytes != width(attribute))) return CUBLAS_STATUS_INVALID_VALUE;
        fake_add("attributes_read", 1);
        *written = width(attribute);
        if (bytes != 0) std::memcpy(value, static_cast<const char *>(from) + offset(attribute), bytes);
        return CUBLAS_STATUS_SUCCESS;
    }
    std::int64_t read(const void *from, int attribute) const {
        std::int64_t wide = 0;
        std::memcpy(&wide, static_cast<const char *>(from) + offset(attribute), width(attribute));
        return width(attribute) == 4 ? static_cast<std::int32_t>(wide) : wide;
    }
    void write(void *to, int attribute, std::int64_t value) const { set(to, attribute, &value, width(attribute)); }
};

// Attribute 40 is one that no release has yet.
constexpr Schema<41> operations{{4, 4, 4, 4, 4, 4, 4, 4, 8, 0, 8, 8, 8, 8, 8, 4, 4, 8, 8, 8, 8,
                                 8, 4, 8, 8, 1, 4, 0, 0, 0, 0, 4, 4, 4, 4, 4, 8, 4, 8, 0, 8}};
constexpr Schema<9> layouts{{4, 4, 8, 8, 8, 4, 8, 8, 4}};
constexpr Schema<11> algos{{4, 4, 4, 4, 4, 4, 4, 2, 2, 0, 2}};
constexpr Schema<9> preferences{{4, 8, 0, 4, 0, 4, 4, 4, 4}};

// As in the library, whatever lay in a descriptor's memory stays in its padding.
template <typename T> T *create() {
    static std::atomic<int> junk{0};
    fake_add("descriptors", 1);
    return static_cast<T *>(std::memset(new T, ++junk, sizeof(T)));
}

template <typename T> cublasStatus_t destroy(T *descriptor) {
    fake_add("descriptors", -1);
    delete descriptor;
    return CUBLAS_STATUS_SUCCESS;
}

std::size_t workspace_of(const cublasLtMatmulAlgo_t *algo) {
    return algo != nullptr ? static_cast<std::size_t>(
                                 std::max<std::int64_t>(algos.read(algo, CUBLASLT_ALGO_CONFIG_SPLITK_NUM) - 1, 0))
                                 << 10U
                           : 0;
}

FakeMatrix matrix_of(const void *data, cublasLtMatrixLayout_t x, std::int64_t op) {
    const std::int64_t ld = layouts.read(x, CUBLASLT_MATRIX_LAYOUT_LD);
    const bool by_rows = layouts.read(x, CUBLASLT_MATRIX_LAYOUT_ORDER) == CUBLASLT_ORDER_ROW;
    return {data,
            static_cast<int>(layouts.read(x, CUBLASLT_MATRIX_LAYOUT_TYPE)),
            static_cast<int>(op),
            by_rows ? ld : 1,
            by_rows ? 1 : ld,
            layouts.read(x, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET)};
}

// The next call alone waits for the GPU, as when it loads a kernel or finds the GPU's queue full.
void stall_if(const char *knob) {
    if (fake_get(knob) == 0) return;
    fake_set(knob, 0);
    while (fake_get("gpu_is_busy") != 0) std::this_thread::yield();
}

// As the library does, it opens its log once and keeps it open.
void write_log() {
    static std::FILE *const file = [] {
        std::string path = std::getenv("CUBLASLT_LOG_FILE") != nullptr ? std::getenv("CUBLASLT_LOG_FILE") : "";
        if (const std::size_t at = path.find("%i"); at != std::string::npos)
            path.replace(at, 2, std::to_string(getpid()));
        return path.empty() ? nullptr : std::fopen(path.c_str(), "w");
    }();
    fake_add("logged_calls", 1);
    if (file == nullptr) return;
    std::fputs("[2026-01-01 00:00:00][cublasLt][1][Api][cublasLtMatmul] a call\n", file);
    std::fflush(file);
}

}  // namespace

extern "C" {

cublasStatus_t cublasLtGetProperty(libraryPropertyType part, int *value) {
    *value = part + 1 + (part == PATCH_LEVEL ? static_cast<int>(fake_get("patches")) : 0);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtLoggerSetMask(int mask) {
    return fake_set("log_is_off", mask == 0 ? 1 : 0), CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t *handle) {
    static char any;
    fake_add("handles", 1);
    return *handle = reinterpret_cast<cublasLtHandle_t>(&any), CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t) { return fake_add("handles", -1), CUBLAS_STATUS_SUCCESS; }

cublasStatus_t cublasLtMatmulDescInit_internal(cublasLtMatmulDesc_t x, size_t, cublasComputeType_t compute,
                                               cudaDataType_t scale) {
    operations.clear(x);
    operations.write(x, CUBLASLT_MATMUL_DESC_COMPUTE_TYPE, compute);
    operations.write(x, CUBLASLT_MATMUL_DESC_SCALE_TYPE, scale);
    operations.write(x, CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_DEFAULT);
    operations.write(x, CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, -1);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutInit_internal(cublasLtMatrixLayout_t x, size_t, cudaDataType type, uint64_t rows,
                                                 uint64_t cols, int64_t ld) {
    layouts.clear(x);
    layouts.write(x, CUBLASLT_MATRIX_LAYOUT_TYPE, type);
    layouts.write(x, CUBLASLT_MATRIX_LAYOUT_ROWS, static_cast<std::int64_t>(rows));
    layouts.write(x, CUBLASLT_MATRIX_LAYOUT_COLS, static_cast<std::int64_t>(cols));
    layouts.write(x, CUBLASLT_MATRIX_LAYOUT_LD, ld);
    layouts.write(x, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 1);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceInit_internal(cublasLtMatmulPreference_t x, size_t) {
    preferences.clear(x);
    preferences.write(x, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, CUBLASLT_REDUCTION_SCHEME_MASK);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *x, cublasComputeType_t compute, cudaDataType_t scale) {
    return cublasLtMatmulDescInit(*x = create<cublasLtMatmulDescOpaque_t>(), compute, scale);
}
cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *x, cudaDataType type, uint64_t rows, uint64_t cols,
                                          int64_t ld) {
    return cublasLtMatrixLayoutInit(*x = create<cublasLtMatrixLayoutOpaque_t>(), type, rows, cols, ld);
}
cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *x) {
    return cublasLtMatmulPreferenceInit(*x = create<cublasLtMatmulPreferenceOpaque_t>());
}
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t x) { return destroy(x); }
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t x) { return destroy(x); }
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t x) { return destroy(x); }

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t x, cublasLtMatmulDescAttributes_t which,
                                              const void *value, size_t bytes) {
    return operations.set(x, which, value, bytes);
}
cublasStatus_t cublasLtMatmulDescGetAttribute(cublasLtMatmulDesc_t x, cublasLtMatmulDescAttributes_t which, void *value,
                                              size_t bytes, size_t *written) {
    return operations.get(x, which, value, bytes, written);
}
cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t x, cublasLtMatrixLayoutAttribute_t which,
                                                const void *value, size_t bytes) {
    return layouts.set(x, which, value, bytes);
}
cublasStatus_t cublasLtMatrixLayoutGetAttribute(cublasLtMatrixLayout_t x, cublasLtMatrixLayoutAttribute_t which,
                                                void *value, size_t bytes, size_t *written) {
    return layouts.get(x, which, value, bytes, written);
}
cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t x,
                                                    cublasLtMatmulPreferenceAttributes_t which, const void *value,
                                                    size_t bytes) {
    return preferences.set(x, which, value, bytes);
}
cublasStatus_t cublasLtMatmulPreferenceGetAttribute(cublasLtMatmulPreference_t x,
                                                    cublasLtMatmulPreferenceAttributes_t which, void *value,
                                                    size_t bytes, size_t *written) {
    return preferences.get(x, which, value, bytes, written);
}
cublasStatus_t cublasLtMatmulAlgoConfigSetAttribute(cublasLtMatmulAlgo_t *x, cublasLtMatmulAlgoConfigAttributes_t which,
                                                    const void *value, size_t bytes) {
    return algos.set(x, which, value, bytes);
}

cublasStatus_t cublasLtMatmulAlgoInit(cublasLtHandle_t, cublasComputeType_t, cudaDataType_t, cudaDataType_t,
                                      cudaDataType_t, cudaDataType_t, cudaDataType_t, int id,
                                      cublasLtMatmulAlgo_t *algo) {
    *algo = {};
    return algos.write(algo, CUBLASLT_ALGO_CONFIG_ID, id), CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulAlgoCheck(cublasLtHandle_t, cublasLtMatmulDesc_t, cublasLtMatrixLayout_t,
                                       cublasLtMatrixLayout_t, cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                       const cublasLtMatmulAlgo_t *algo, cublasLtMatmulHeuristicResult_t *result) {
    stall_if("check_stalls");
    *result = {};
    result->workspaceSize = workspace_of(algo);
    return static_cast<cublasStatus_t>(fake_get("check_status"));
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t, cublasLtMatrixLayout_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatmulPreference_t, int,
                                              cublasLtMatmulHeuristicResult_t results[], int *found) {
    fake_add("questions", 1);
    if (fake_get("heuristic_status") != 0) return static_cast<cublasStatus_t>(fake_get("heuristic_status"));
    results[0] = {};
    results[0].wavesCount = static_cast<float>(fake_get("questions"));  // so that a test can tell the answers apart
    return *found = fake_get("no_algo") != 0 ? 0 : 1, CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t how, const void *alpha, const void *a,
                              cublasLtMatrixLayout_t of_a, const void *b, cublasLtMatrixLayout_t of_b, const void *beta,
                              const void *c, cublasLtMatrixLayout_t of_c, void *d, cublasLtMatrixLayout_t of_d,
                              const cublasLtMatmulAlgo_t *algo, void *workspace, size_t bytes, cudaStream_t stream) {
    const auto given = [&](int attribute) { return operations.read(how, attribute); };
    const auto pointer = [&](int attribute) { return reinterpret_cast<const float *>(given(attribute)); };
    const auto scale = [&](int attribute) { return pointer(attribute) != nullptr ? *pointer(attribute) : 1; };
    const std::int64_t id = algo != nullptr ? algos.read(algo, CUBLASLT_ALGO_CONFIG_ID) : 0;
    if (id != 0 && fake_get("matmul_status") != 0) return static_cast<cublasStatus_t>(fake_get("matmul_status"));
    if (bytes < workspace_of(algo)) return CUBLAS_STATUS_NOT_SUPPORTED;
    const std::int64_t op_a = given(CUBLASLT_MATMUL_DESC_TRANSA), epilogue = given(CUBLASLT_MATMUL_DESC_EPILOGUE);
    FakeProduct product{
        layouts.read(of_d, CUBLASLT_MATRIX_LAYOUT_ROWS),
        layouts.read(of_d, CUBLASLT_MATRIX_LAYOUT_COLS),
        layouts.read(of_a, op_a == CUBLAS_OP_N ? CUBLASLT_MATRIX_LAYOUT_COLS : CUBLASLT_MATRIX_LAYOUT_ROWS),
        layouts.read(of_d, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT),
        layouts.read(of_d, CUBLASLT_MATRIX_LAYOUT_BATCH_MODE) == CUBLASLT_BATCH_MODE_POINTER_ARRAY,
        matrix_of(a, of_a, op_a),
        matrix_of(b, of_b, given(CUBLASLT_MATMUL_DESC_TRANSB)),
        matrix_of(c, of_c, 0),
        matrix_of(d, of_d, 0),
        matrix_of((epilogue & CUBLASLT_EPILOGUE_BIAS) != 0 ? pointer(CUBLASLT_MATMUL_DESC_BIAS_POINTER) : nullptr, of_d,
                  0),
        static_cast<int>(given(CUBLASLT_MATMUL_DESC_SCALE_TYPE)),
        alpha,
        beta,
        (epilogue & CUBLASLT_EPILOGUE_RELU) != 0,
        scale(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER) * scale(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER)};
    if (given(CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE) >= 0)
        product.bias.type = static_cast<int>(given(CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE));
    product.stream = stream;
    product.scalars_on_device = given(CUBLASLT_MATMUL_DESC_POINTER_MODE) != 0;
    product.workspace = workspace;
    product.workspace_bytes = workspace_of(algo);
    if (id != 0) fake_load(("algo " + std::to_string(id)).c_str());
    if (!fake_enqueue(&product)) return CUBLAS_STATUS_SUCCESS;
    fake_take_time("lt_us");
    stall_if("matmul_stalls");
    if (fake_get("log_is_off") == 0) write_log();
    std::string line = "lt";
    for (const auto &[name, value] : {std::pair<const char *, std::int64_t>{"algo", id},
                                      {"scheduling", algo != nullptr ? algos.read(algo, 10) : 0},
                                      {"m", product.m},
                                      {"n", product.n},
                                      {"k", product.k},
                                      {"batch", product.batch},
                                      {"compute", given(CUBLASLT_MATMUL_DESC_COMPUTE_TYPE)},
                                      {"on_device", given(CUBLASLT_MATMUL_DESC_POINTER_MODE)},
                                      {"workspace", reinterpret_cast<std::int64_t>(workspace)},
                                      {"stream", reinterpret_cast<std::int64_t>(stream)}})
        line += std::string(" ") + name + "=" + std::to_string(value);
    for (int attribute = 0; fake_get("log_attributes") != 0 && attribute < 41; ++attribute)
        line += " at" + std::to_string(attribute) + "=" + std::to_string(given(attribute));
    fake_log(line.c_str());
    return CUBLAS_STATUS_SUCCESS;
}
}
