// Device memory for the steps of one call, where the caller's workspace has no room.
//
// An eager call takes its stream's buffer, or else memory from a pool, in the order of its stream. A captured call
// takes a buffer that its graph owns: allocation nodes would keep the graph from being cloned or nested, and memory of
// the stream would be shared with whatever runs beside a replay. When the graph is gone its buffer goes to the next,
// since freeing waits for the GPU.
#pragma once

#include "device.hpp"

#include <atomic>
#include <thread>
#include <tuple>

namespace explorer_runtime {

// Of one plan on one device. What no call or graph is using goes back to the driver with it.
class Scratch {
  public:
    // Gives the memory back, in the order of the stream, when it ends.
    class Lease {
      public:
        Lease() = default;
        ~Lease() {
            if (buffer_ != nullptr) buffer_->is_taken.store(false, std::memory_order_release);
            if (api_ == nullptr) return;
            const RelaxedCapture relaxed(*api_);
            api_->free_in_order(memory, stream_);
        }
        Lease(const Lease &) = delete;
        Lease &operator=(const Lease &) = delete;

        void *memory = nullptr;

      private:
        friend Scratch;
        StreamBuffers::Buffer *buffer_ = nullptr;
        const Api *api_ = nullptr;
        Handle stream_ = nullptr;
    };

    explicit Scratch(Device &device) : device_(device), api_(device.api) {}
    Scratch(const Scratch &) = delete;
    Scratch &operator=(const Scratch &) = delete;

    ~Scratch() {
        if (!has_lent_) return;
        const RelaxedCapture relaxed(api_);
        if (api_.context() != device_.context) return;
        if (Handle pool = device_.pool()) api_.trim_pool(pool, 0);
        free_abandoned();
    }

    // Whether there was room.
    bool lend(Lease &lease, std::size_t bytes, Handle stream) {
        const RelaxedCapture relaxed(api_);
        int capturing = 0;
        std::uint64_t capture = 0;
        Handle graph = nullptr;
        if (api_.capture_info(stream, &capturing, &capture, &graph, nullptr, nullptr) != 0) return false;
        if (capturing == 0 && bytes <= StreamBuffers::bytes_each)
            lease.buffer_ = device_.stream_buffers.take(api_, stream);
        if (lease.buffer_ != nullptr) {
            lease.memory = lease.buffer_->memory;
            return true;
        }
        has_lent_.store(true, std::memory_order_relaxed);
        if (capturing != 0) {
            lease.memory = graph != nullptr ? owned_by(graph, capture, stream, bytes) : nullptr;
            return lease.memory != nullptr;
        }
        Handle from = device_.pool();
        if (from == nullptr || api_.allocate_in_order(&lease.memory, bytes, from, stream) != 0) return false;
        lease.api_ = &api_;
        lease.stream_ = stream;
        return true;
    }

  private:
    struct Buffer {
        void *memory;
        std::size_t bytes;
        Abandoned *afterwards;
    };
    // The thread counts, since each has another stream under the one handle of the per-thread default stream.
    using Capture = std::tuple<std::uint64_t, Handle, std::thread::id>;

    void *owned_by(Handle graph, std::uint64_t capture, Handle stream, std::size_t bytes) {
        constexpr std::size_t most_remembered = 256, least_bytes = std::size_t{1} << 20;
        constexpr unsigned no_destructor_sync = 1, move_to_graph = 1;
        const std::lock_guard<std::mutex> held(lock_);
        if (in_graphs_.size() >= most_remembered) in_graphs_.erase(in_graphs_.begin());
        Buffer &latest = in_graphs_[{capture, stream, std::this_thread::get_id()}];
        if (latest.bytes >= bytes) return latest.memory;
        // An outgrown buffer stays with the graph, so growing by half at least bounds the sum.
        auto buffer = std::make_unique<Buffer>(
            Buffer{nullptr, std::max({bytes, latest.bytes + latest.bytes / 2, least_bytes}), &device_.abandoned});
        if (!reuse(*buffer) && api_.allocate(&buffer->memory, buffer->bytes) != 0) return nullptr;
        const Buffer made = *buffer;
        Handle object = nullptr;
        Buffer *given = buffer.release();
        if (api_.create_user_object(&object, given, abandon, 1, no_destructor_sync) != 0) {
            abandon(given);
            return nullptr;
        }
        if (api_.retain_user_object(graph, object, 1, move_to_graph) != 0) {
            api_.release_user_object(object, 1);
            return nullptr;
        }
        latest = made;
        return made.memory;
    }

    static void abandon(void *given) {
        const std::unique_ptr<Buffer> buffer(static_cast<Buffer *>(given));
        const std::lock_guard<std::mutex> held(buffer->afterwards->lock);
        buffer->afterwards->buffers.emplace(buffer->bytes, buffer->memory);
    }

    bool reuse(Buffer &wanted) {
        const std::lock_guard<std::mutex> held(device_.abandoned.lock);
        const auto found = device_.abandoned.buffers.lower_bound(wanted.bytes);
        if (found == device_.abandoned.buffers.end()) return false;
        std::tie(wanted.bytes, wanted.memory) = *found;
        device_.abandoned.buffers.erase(found);
        return true;
    }

    // Not with the lock held: the driver's callback takes it, perhaps while the driver holds one of its own.
    void free_abandoned() {
        std::unique_lock<std::mutex> held(device_.abandoned.lock);
        const auto buffers = std::exchange(device_.abandoned.buffers, {});
        held.unlock();
        for (const auto &buffer : buffers) api_.release(buffer.second);
    }

    Device &device_;
    const Api &api_;
    std::mutex lock_;
    std::atomic<bool> has_lent_{false};
    std::map<Capture, Buffer> in_graphs_;
};

}  // namespace explorer_runtime
