// The part of the CUDA driver and of cuBLASLt that the runtime uses, declared here so that it links to neither and
// builds without a toolkit. All of it is the same in CUDA 12 and 13.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace explorer_runtime {

using Word = std::int64_t;
using Handle = void *;

// cudaDataType_t
enum Type : Word {
    f32 = 0,
    f64 = 1,
    f16 = 2,
    i8 = 3,
    c64 = 4,
    c128 = 5,
    i32 = 10,
    bf16 = 14,
    e4m3 = 28,
    e5m2 = 29,
    e2m1 = 33
};
// cublasComputeType_t. Each pedantic type follows its plain one.
enum Compute : Word { in_f16 = 64, in_f32 = 68, in_f64 = 70, in_i32 = 72, fast_f16 = 74, fast_tf32 = 77 };
// cublasOperation_t
enum Operation : Word { as_stored = 0, transposed = 1, conjugated = 2 };
// cublasLtEpilogue_t
enum Epilogue : Word { no_epilogue = 1, with_bias = 4, gelu_gradient = 192, sums_of_a = 256, sums_of_b = 512 };
// cublasStatus_t
enum Status : int { success = 0, not_initialized = 1, invalid_value = 7, execution_failed = 13, not_supported = 15 };

// cublasLtMatmulDescAttributes_t
enum class Attribute : int {
    compute = 0,
    scale_type = 1,
    pointer_mode = 2,
    op_a = 3,
    op_b = 4,
    epilogue = 7,
    bias = 8,
    aux = 11,
    aux_ld = 12,
    aux_stride = 13,
    sm_count = 15,
    scale_a = 17,
    scale_b = 18,
    fast_accum = 25,
    bias_type = 26,
    scale_mode_a = 31,
    scale_mode_b = 32,
};
// cublasLtMatrixLayoutAttribute_t
enum class LayoutAttribute : int { type, order, rows, cols, ld, batch, stride, plane_offset, batch_mode };
// cublasLtMatmulPreferenceAttributes_t. The alignments of B, C and D follow A's.
enum class Preference : int { workspace = 1, reductions = 3, alignment_a = 5 };

// cublasLtMatmulMatrixScale_t, for each of the Scalings of call.hpp.
inline constexpr std::array<int, 7> scale_modes{-1, 0, 3, 4, 5, 2, 1};

// cublasLtMatmulHeuristicResult_t
struct Choice {
    std::array<std::uint64_t, 8> algo{};
    std::size_t workspace = 0;
    std::array<int, 6> rest{};
};

// The CUlaunchAttribute for programmatic dependent launch: the kernel may start before the previous one has ended.
struct PdlAttribute {
    int id = 6, padding = 0;
    std::array<int, 16> value{1};
};

// CUlaunchConfig
struct LaunchConfig {
    std::array<unsigned, 3> grid, block;
    unsigned shared_bytes;
    Handle stream;
    const PdlAttribute *attributes;
    unsigned attribute_count;
};

// CUmemPoolProps, and CUmemAllocationProp, which begins alike: memory on one GPU that is not exported.
struct MemoryProperties {
    int pinned = 1, handle_types = 0, on_device = 1, ordinal = 0;
    std::array<std::uint64_t, 9> rest{};
};

// CUmemAccessDesc: reading and writing from one GPU.
struct MemoryAccess {
    int on_device = 1, ordinal = 0, read_write = 3;
};

// Each function's member of Api, its symbol, and its parameters. All return a status.
// clang-format off
#define EXPLORER_DRIVER_FUNCTIONS(X)                                                                                   \
    X(context_id, cuCtxGetId, (Handle, std::uint64_t *))                                                               \
    X(current_device, cuCtxGetDevice, (int *))                                                                         \
    X(device_name, cuDeviceGetName, (char *, int, int))                                                                \
    X(device_attribute, cuDeviceGetAttribute, (int *, int, int))                                                       \
    X(exchange_capture_mode, cuThreadExchangeStreamCaptureMode, (int *))                                               \
    X(create_stream, cuStreamCreate, (Handle *, unsigned))                                                             \
    X(synchronize_stream, cuStreamSynchronize, (Handle))                                                               \
    X(destroy_stream, cuStreamDestroy_v2, (Handle))                                                                    \
    X(stream_id, cuStreamGetId, (Handle, std::uint64_t *))                                                             \
    X(capture_info, cuStreamGetCaptureInfo_v2,                                                                         \
      (Handle, int *, std::uint64_t *, Handle *, const Handle **, std::size_t *))                                      \
    X(load_module, cuModuleLoadData, (Handle *, const void *))                                                         \
    X(module_function, cuModuleGetFunction, (Handle *, Handle, const char *))                                          \
    X(set_function_attribute, cuFuncSetAttribute, (Handle, int, int))                                                  \
    X(function_attribute, cuFuncGetAttribute, (int *, int, Handle))                                                    \
    X(driver_version, cuDriverGetVersion, (int *))                                                                     \
    X(launch, cuLaunchKernelEx, (const LaunchConfig *, Handle, void **, void **))                                      \
    X(copy_to_device, cuMemcpyHtoDAsync_v2, (void *, const void *, std::size_t, Handle))                               \
    X(allocate, cuMemAlloc_v2, (void **, std::size_t))                                                                 \
    X(reserve_addresses, cuMemAddressReserve, (void **, std::size_t, std::size_t, void *, std::uint64_t))              \
    X(free_addresses, cuMemAddressFree, (void *, std::size_t))                                                         \
    X(create_memory, cuMemCreate, (std::uint64_t *, std::size_t, const MemoryProperties *, std::uint64_t))             \
    X(release_memory, cuMemRelease, (std::uint64_t))                                                                   \
    X(map_memory, cuMemMap, (void *, std::size_t, std::size_t, std::uint64_t, std::uint64_t))                          \
    X(unmap_memory, cuMemUnmap, (void *, std::size_t))                                                                 \
    X(set_access, cuMemSetAccess, (void *, std::size_t, const MemoryAccess *, std::size_t))                            \
    X(create_pool, cuMemPoolCreate, (Handle *, const MemoryProperties *))                                              \
    X(destroy_pool, cuMemPoolDestroy, (Handle))                                                                        \
    X(set_pool_attribute, cuMemPoolSetAttribute, (Handle, int, void *))                                                \
    X(trim_pool, cuMemPoolTrimTo, (Handle, std::size_t))                                                               \
    X(allocate_in_order, cuMemAllocFromPoolAsync, (void **, std::size_t, Handle, Handle))                              \
    X(free_in_order, cuMemFreeAsync, (void *, Handle))                                                                 \
    X(node_dependencies, cuGraphNodeGetDependencies, (Handle, Handle *, std::size_t *))                                \
    X(create_user_object, cuUserObjectCreate, (Handle *, void *, void (*)(void *), unsigned, unsigned))                \
    X(release_user_object, cuUserObjectRelease, (Handle, unsigned))                                                    \
    X(retain_user_object, cuGraphRetainUserObject, (Handle, Handle, unsigned, unsigned))

// These are null with a driver before CUDA 12.4, which has no green contexts, and before 12.3, which has no edge data.
#define EXPLORER_NEWER_DRIVER_FUNCTIONS(X)                                                                             \
    X(green_context_of, cuStreamGetGreenCtx, (Handle, Handle *))                                                       \
    X(node_edges, cuGraphNodeGetDependencies_v2, (Handle, Handle *, std::uint64_t *, std::size_t *))

#define EXPLORER_LT_FUNCTIONS(X)                                                                                       \
    X(lt_property, cublasLtGetProperty, (int, int *))                                                                  \
    X(create_handle, cublasLtCreate, (Handle *))                                                                       \
    X(create_operation, cublasLtMatmulDescCreate, (Handle *, int, int))                                                \
    X(set_operation, cublasLtMatmulDescSetAttribute, (Handle, Attribute, const void *, std::size_t))                   \
    X(destroy_operation, cublasLtMatmulDescDestroy, (Handle))                                                          \
    X(create_layout, cublasLtMatrixLayoutCreate, (Handle *, int, Word, Word, Word))                                    \
    X(set_layout, cublasLtMatrixLayoutSetAttribute, (Handle, LayoutAttribute, const void *, std::size_t))              \
    X(destroy_layout, cublasLtMatrixLayoutDestroy, (Handle))                                                           \
    X(create_preference, cublasLtMatmulPreferenceCreate, (Handle *))                                                   \
    X(set_preference, cublasLtMatmulPreferenceSetAttribute, (Handle, Preference, const void *, std::size_t))           \
    X(destroy_preference, cublasLtMatmulPreferenceDestroy, (Handle))                                                   \
    X(heuristic, cublasLtMatmulAlgoGetHeuristic,                                                                       \
      (Handle, Handle, Handle, Handle, Handle, Handle, Handle, int, Choice *, int *))                                  \
    X(init_algo, cublasLtMatmulAlgoInit, (Handle, int, int, int, int, int, int, int, void *))                          \
    X(set_algo, cublasLtMatmulAlgoConfigSetAttribute, (void *, int, const void *, std::size_t))                        \
    X(check_algo, cublasLtMatmulAlgoCheck, (Handle, Handle, Handle, Handle, Handle, Handle, const void *, Choice *))   \
    X(matmul, cublasLtMatmul,                                                                                          \
      (Handle, Handle, const void *, const void *, Handle, const void *, Handle, const void *, const void *, Handle,   \
       void *, Handle, const void *, void *, std::size_t, Handle))
// clang-format on

// One driver and one cuBLASLt. It must outlive every plan that runs on it.
struct Api {
#define EXPLORER_DECLARE(member, symbol, parameters) int(*member) parameters = nullptr;
    EXPLORER_DRIVER_FUNCTIONS(EXPLORER_DECLARE)
    EXPLORER_NEWER_DRIVER_FUNCTIONS(EXPLORER_DECLARE)
    EXPLORER_LT_FUNCTIONS(EXPLORER_DECLARE)
#undef EXPLORER_DECLARE

    // `find` gives a symbol's address, or null. Whether all were found.
#define EXPLORER_FIND(member, symbol, parameters)               \
    member = reinterpret_cast<decltype(member)>(find(#symbol)); \
    whole = whole && member != nullptr;
    template <typename Find> bool find_driver(Find find) {
        bool whole = true;
        EXPLORER_DRIVER_FUNCTIONS(EXPLORER_FIND)
        return whole;
    }
    template <typename Find> bool find_newer_driver(Find find) {
        bool whole = true;
        EXPLORER_NEWER_DRIVER_FUNCTIONS(EXPLORER_FIND)
        return whole;
    }
    template <typename Find> bool find_lt(Find find) {
        bool whole = true;
        EXPLORER_LT_FUNCTIONS(EXPLORER_FIND)
        return whole;
    }
#undef EXPLORER_FIND

    // That of this thread's current context, which no other ever has; 0 if there is none.
    [[nodiscard]] std::uint64_t context() const {
        std::uint64_t id = 0;
        return context_id(nullptr, &id) == 0 ? id + 1 : 0;
    }

    // Whether the stream belongs to a green context, which has only some of the GPU's SMs.
    [[nodiscard]] bool is_green(Handle stream) const {
        Handle green = nullptr;
        return green_context_of != nullptr && green_context_of(stream, &green) == 0 && green != nullptr;
    }
};

// Loading and allocating are forbidden while any graph is being captured, unless this thread says that it knows.
class RelaxedCapture {
  public:
    explicit RelaxedCapture(const Api &api) : api_(api), changed_(api.exchange_capture_mode(&mode_) == 0) {}
    ~RelaxedCapture() {
        if (changed_) api_.exchange_capture_mode(&mode_);
    }
    RelaxedCapture(const RelaxedCapture &) = delete;
    RelaxedCapture &operator=(const RelaxedCapture &) = delete;

  private:
    const Api &api_;
    int mode_ = 2;  // CU_STREAM_CAPTURE_MODE_RELAXED
    bool changed_;
};

}  // namespace explorer_runtime
