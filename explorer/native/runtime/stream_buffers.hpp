// A small buffer for each of the first few streams that need scratch. Taking it from a pool and giving it back would
// cost the host 3 to 5 µs, which is as long as such a call runs.
#pragma once

#include "cuda.hpp"

#include <atomic>
#include <mutex>

namespace explorer_runtime {

// They are never freed, since that waits for the GPU.
class StreamBuffers {
  public:
    static constexpr std::size_t bytes_each = std::size_t{4} << 20;

    struct Buffer {
        std::uint64_t stream = 0;  // its id, which unlike its handle no other stream ever has
        void *memory = nullptr;
        // While a thread launches a call's steps, between which another's on the same stream could come.
        std::atomic<bool> is_taken{false};
    };

    // Null if the stream can have none, or it is taken.
    Buffer *take(const Api &api, Handle stream) {
        std::uint64_t id = 0;
        if (api.stream_id(stream, &id) != 0) return nullptr;
        const std::lock_guard<std::mutex> held(lock_);
        for (Buffer &each : buffers_) {
            if (void *made = nullptr; each.memory == nullptr) {
                if (api.allocate(&made, bytes_each) != 0) return nullptr;
                each.stream = id;
                each.memory = made;
            }
            if (each.stream == id) return each.is_taken.exchange(true) ? nullptr : &each;
        }
        return nullptr;
    }

  private:
    std::mutex lock_;
    std::array<Buffer, 16> buffers_;
};

}  // namespace explorer_runtime
