// Device memory from the virtual memory API. Unlike cuMemFree, freeing it does not wait for the GPU, and unlike a
// pool's it needs no stream.
#pragma once

#include "cuda.hpp"

namespace explorer_runtime {

// No work that uses it may be pending when it is destroyed.
class MappedMemory {
  public:
    static constexpr std::size_t page_bytes = std::size_t{2} << 20;

    static std::size_t whole_pages(std::size_t size) { return (size + page_bytes - 1) / page_bytes * page_bytes; }

    MappedMemory(const Api &api, int ordinal, std::size_t size) : api_(api), bytes_(whole_pages(size)) {
        const RelaxedCapture relaxed(api_);
        MemoryProperties properties;
        MemoryAccess access;
        properties.ordinal = access.ordinal = ordinal;
        std::uint64_t physical = 0;
        if (api_.create_memory(&physical, bytes_, &properties, 0) != 0) return;
        if (api_.reserve_addresses(&addresses_, bytes_, 0, nullptr, 0) != 0) addresses_ = nullptr;
        is_mapped_ = addresses_ != nullptr && api_.map_memory(addresses_, bytes_, 0, physical, 0) == 0;
        api_.release_memory(physical);  // the mapping keeps it alive
        is_usable_ = is_mapped_ && api_.set_access(addresses_, bytes_, &access, 1) == 0;
    }

    ~MappedMemory() {
        const RelaxedCapture relaxed(api_);
        if (is_mapped_) api_.unmap_memory(addresses_, bytes_);
        if (addresses_ != nullptr) api_.free_addresses(addresses_, bytes_);
    }

    MappedMemory(const MappedMemory &) = delete;
    MappedMemory &operator=(const MappedMemory &) = delete;

    // Null if there was no room.
    [[nodiscard]] void *data() const { return is_usable_ ? addresses_ : nullptr; }
    [[nodiscard]] std::size_t bytes() const { return bytes_; }

  private:
    const Api &api_;
    std::size_t bytes_;
    void *addresses_ = nullptr;
    bool is_mapped_ = false, is_usable_ = false;
};

}  // namespace explorer_runtime
