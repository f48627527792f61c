// Scratch for calls that are not being captured. Calls on one stream run in order, so they may share it.
#pragma once

#include "cuda.hpp"

#include <atomic>
#include <map>
#include <mutex>

namespace explorer_runtime {

// A small buffer for each of the first few streams that need scratch. Taking it from a pool and giving it back would
// cost the host 3 to 5 µs, which is as long as such a call runs. The buffers are freed with their context.
class StreamBuffers {
  public:
    static constexpr std::size_t bytes_each = std::size_t{2} << 20;

    struct Buffer {
        std::atomic<std::uint64_t> stream{0};  // 1 more than its id, which unlike its handle is never reused
        // Set while a thread launches a call's steps, between which another thread's on the same stream could come.
        std::atomic<bool> is_taken{false};
        void *memory = nullptr;
    };

    // Null if the stream can have none, or it is taken. The stream must not be capturing, which this would invalidate.
    Buffer *take(const Api &api, Handle stream) {
        std::uint64_t id = 0;
        if (api.stream_id(stream, &id) != 0) return nullptr;
        for (Buffer &each : buffers_) {
            std::uint64_t owner = each.stream.load(std::memory_order_relaxed);
            if (owner == 0 && each.stream.compare_exchange_strong(owner, id + 1)) owner = id + 1;
            if (owner != id + 1) continue;
            if (each.is_taken.exchange(true, std::memory_order_acquire)) return nullptr;
            if (each.memory != nullptr || api.allocate(&each.memory, bytes_each) == 0) return &each;
            each.memory = nullptr;
            give_back(each);
            break;
        }
        return nullptr;
    }

    static void give_back(Buffer &buffer) { buffer.is_taken.store(false, std::memory_order_release); }

  private:
    std::array<Buffer, 16> buffers_;
};

// A GPU's stream-ordered memory pool. A pool outlives contexts, so all the contexts of a GPU share one. It keeps its
// memory between calls; the driver takes that back if one of the program's own allocations would otherwise fail.
class Pool {
  public:
    static Pool &of(const Api &api, int ordinal) {
        struct Known {
            std::mutex lock;
            std::map<std::pair<const Api *, int>, Pool> pools;
        };
        static auto *const known = new Known;  // never destroyed, since a thread may multiply while the process exits
        const std::lock_guard<std::mutex> held(known->lock);
        return known->pools.try_emplace({&api, ordinal}, api, ordinal).first->second;
    }

    Pool(const Api &api, int ordinal) : api_(api), ordinal_(ordinal) {}

    // Null if there is no room.
    void *allocate(std::size_t bytes, Handle stream) {
        Handle pool = created();
        void *memory = nullptr;
        return pool != nullptr && api_.allocate_in_order(&memory, bytes, pool, stream) == 0 ? memory : nullptr;
    }

    // Gives back the memory that no call is using. It does not wait for the GPU.
    void trim() {
        if (Handle pool = pool_.load()) api_.trim_pool(pool, 0);
    }

  private:
    Handle created() {
        constexpr int internal_dependencies = 3, release_threshold = 4;  // CUmemPool_attribute
        Handle first = pool_.load(), made = nullptr;
        MemoryProperties properties;
        properties.ordinal = ordinal_;
        if (first != nullptr || api_.create_pool(&made, &properties) != 0) return first;
        std::uint64_t everything = ~std::uint64_t{0};  // or each synchronisation would hand the memory back
        int never = 0;                                 // or the driver might make one stream wait for another
        api_.set_pool_attribute(made, release_threshold, &everything);
        api_.set_pool_attribute(made, internal_dependencies, &never);
        if (pool_.compare_exchange_strong(first, made)) return made;
        api_.destroy_pool(made);
        return first;
    }

    const Api &api_;
    int ordinal_;
    std::atomic<Handle> pool_{nullptr};
};

}  // namespace explorer_runtime
