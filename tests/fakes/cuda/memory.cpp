// The fake driver's memory. `buffers` counts the live allocations of every kind.

#include "fake.hpp"

#include <cuda.h>
#include <sys/mman.h>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>

namespace {

struct Memory {
    std::mutex lock;
    std::map<const char *, FakeAllocation> allocations;
};

Memory &memory() {
    static auto *const all = new Memory;
    return *all;
}

char *pointer(CUdeviceptr place) { return reinterpret_cast<char *>(place); }

CUresult check_room() {
    if (fake_capture_forbids()) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    return fake_get("out_of_memory") != 0 ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS;
}

void note(const FakeAllocation &made) {
    fake_add("buffers", 1);
    fake_add("bytes", static_cast<std::int64_t>(made.bytes));
    const std::lock_guard<std::mutex> held(memory().lock);
    memory().allocations[made.first] = made;
}

void drop(CUdeviceptr place, bool is_in_order) {
    const FakeAllocation gone = fake_allocation_at(pointer(place));
    fake_forget(&gone, is_in_order);
    fake_add("buffers", -1);
    fake_add("bytes", -static_cast<std::int64_t>(gone.bytes));
    const std::lock_guard<std::mutex> held(memory().lock);
    memory().allocations.erase(gone.first);
}

}  // namespace

extern "C" {

FakeAllocation fake_allocation_at(const void *place) {
    const std::lock_guard<std::mutex> held(memory().lock);
    auto found = memory().allocations.upper_bound(static_cast<const char *>(place));
    if (found == memory().allocations.begin()) return {};
    const FakeAllocation &below = (--found)->second;
    return place < below.first + below.bytes ? below : FakeAllocation{};
}

CUresult cuMemGetInfo(size_t *free, size_t *total) {
    *total = size_t{80} << 30;
    return *free = *total - static_cast<size_t>(fake_get("bytes")), CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *made, size_t bytes) {
    if (const CUresult error = check_room()) return error;
    *made = reinterpret_cast<CUdeviceptr>(std::aligned_alloc(256, (bytes + 255) / 256 * 256));
    return note({pointer(*made), bytes, false}), CUDA_SUCCESS;
}

CUresult cuMemFreeAsync(CUdeviceptr place, CUstream) {
    drop(place, true);
    return std::free(pointer(place)), CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr place) { return cuMemFreeAsync(place, {}); }

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream) {
    return std::memcpy(to, pointer(from), bytes), CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream) {
    return std::memcpy(pointer(to), from, bytes), CUDA_SUCCESS;
}
CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t bytes) { return cuMemcpyHtoDAsync(to, from, bytes, {}); }
CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t bytes) {
    return std::memcpy(to, pointer(from), bytes), CUDA_SUCCESS;
}

CUresult cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *given) {
    const CUmemPoolProps usual{
        CU_MEM_ALLOCATION_TYPE_PINNED, CU_MEM_HANDLE_TYPE_NONE, {CU_MEM_LOCATION_TYPE_DEVICE, 0}, nullptr, 0, 0, {}};
    if (std::memcmp(given, &usual, sizeof usual) != 0) return CUDA_ERROR_INVALID_VALUE;
    fake_add("pools", 1);
    return *pool = reinterpret_cast<CUmemoryPool>(&memory()), CUDA_SUCCESS;
}

CUresult cuMemPoolDestroy(CUmemoryPool) { return fake_add("pools", -1), CUDA_SUCCESS; }

CUresult cuMemPoolSetAttribute(CUmemoryPool, CUmemPool_attribute attribute, void *) {
    const bool is_known = attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD ||
                          attribute == CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES;
    return is_known ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemPoolTrimTo(CUmemoryPool, size_t) { return fake_set("pooled", 0), CUDA_SUCCESS; }

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *made, size_t bytes, CUmemoryPool, CUstream) {
    fake_set("pooled", 1);
    return cuMemAlloc(made, bytes);
}

// Addresses that are not mapped fault, as on a GPU.
CUresult cuMemAddressReserve(CUdeviceptr *made, size_t bytes, size_t, CUdeviceptr, unsigned long long) {
    *made = reinterpret_cast<CUdeviceptr>(mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr place, size_t bytes) { return munmap(pointer(place), bytes), CUDA_SUCCESS; }

CUresult cuMemCreate(CUmemGenericAllocationHandle *, size_t bytes, const CUmemAllocationProp *given,
                     unsigned long long) {
    const CUmemAllocationProp usual{
        CU_MEM_ALLOCATION_TYPE_PINNED, CU_MEM_HANDLE_TYPE_NONE, {CU_MEM_LOCATION_TYPE_DEVICE, 0}, nullptr, {}};
    if (std::memcmp(given, &usual, sizeof usual) != 0 || bytes % (2 << 20) != 0) return CUDA_ERROR_INVALID_VALUE;
    return check_room();
}

CUresult cuMemRelease(CUmemGenericAllocationHandle) { return CUDA_SUCCESS; }

CUresult cuMemMap(CUdeviceptr place, size_t bytes, size_t, CUmemGenericAllocationHandle, unsigned long long) {
    return note({pointer(place), bytes, true}), CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr place, size_t bytes, const CUmemAccessDesc *access, size_t) {
    if (access->location.type != CU_MEM_LOCATION_TYPE_DEVICE || access->flags != CU_MEM_ACCESS_FLAGS_PROT_READWRITE)
        return CUDA_ERROR_INVALID_VALUE;
    return mprotect(pointer(place), bytes, PROT_READ | PROT_WRITE), CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr place, size_t bytes) {
    if (fake_capture_forbids()) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    drop(place, false);
    return mprotect(pointer(place), bytes, PROT_NONE), CUDA_SUCCESS;
}
}
