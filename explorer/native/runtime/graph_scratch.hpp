// Scratch for calls that are being captured into a CUDA graph.
//
// A graph may be replayed on any stream, beside any other work, so neither a stream's memory nor the caller's workspace
// is safe. Allocation nodes would be, but a graph that has one can no longer be cloned, nested, launched from the
// device or instantiated twice. So graphs own buffers, through user objects, and two calls share a buffer only if they
// cannot overlap:
//
// - in one graph, if the graph's edges put one call after the other;
// - in different graphs, if they write the same output, since a program must order those itself.
//
// Graphs that can share nothing get buffers up to a limit, past which the default call is captured.
#pragma once

#include "capture.hpp"
#include "mapped_memory.hpp"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

namespace explorer_runtime {

// Of one context. It must never be destroyed, since the driver calls back whenever a graph is.
class GraphScratch {
  public:
    // Buffers within a factor of 2 of one size take at most so much, or else are at most so many. Those of the graph
    // that is being captured do not count: its branches really can run at one time.
    static constexpr std::size_t max_bytes = std::size_t{128} << 20, max_buffers = 3;

    struct Need {
        std::size_t bytes;
        const void *output;  // the call's first element of D; null if that is not known
        bool is_limited;
    };

    // What one graph's calls do with a buffer.
    struct Use {
        const void *output = nullptr;  // that all of them write, or null
        std::optional<Nodes> last;     // the nodes that end the latest; nothing while it is being captured
    };

    struct Buffer {
        Buffer(const Api &api, int ordinal, std::size_t bytes) : memory(api, ordinal, bytes) {}

        MappedMemory memory;
        std::map<std::uint64_t, Use> uses;  // by the capture's id
    };

    struct Grant {
        Buffer *buffer = nullptr;
        Reason why_not = Reason::none;
    };

    GraphScratch(const Api &api, int ordinal) : api_(api), ordinal_(ordinal) {}

    // Once the call's steps have been captured, `end_call` must follow.
    Grant begin_call(const Capture &capture, Need need) {
        need.bytes = MappedMemory::whole_pages(need.bytes);
        if (Buffer *own = take_own(capture, need)) return {own};
        std::optional<Place> place = share(capture, need);
        if (!place) {
            if (need.is_limited && !has_room(capture, need.bytes)) return {nullptr, Reason::graph_scratch_limit};
            place = add(capture, need);
        }
        if (!place || !attach(capture, *place)) return {nullptr, Reason::no_scratch};
        return {&**place};
    }

    // If the last nodes cannot be told, no later call of this graph takes the buffer.
    void end_call(const Capture &capture, Buffer &buffer) {
        std::optional<Nodes> last = capture.frontier(api_);
        const std::lock_guard<std::mutex> held(lock_);
        buffer.uses.at(capture.id).last = std::move(last);
    }

    // Frees the buffers whose graphs are gone, on all contexts. The driver's callback must not call the driver itself.
    static void free_abandoned() {
        if (!any_abandoned_.load(std::memory_order_relaxed)) return;
        std::list<Buffer> freed;  // after the lock is released
        const std::lock_guard<std::mutex> held(abandoned().lock);
        freed.swap(abandoned().buffers);
        any_abandoned_ = false;
    }

  private:
    using Place = std::list<Buffer>::iterator;

    struct Abandoned {
        std::mutex lock;
        std::list<Buffer> buffers;
    };

    // The payload of a graph's user object.
    struct Claim {
        GraphScratch *owner;
        Place buffer;
        std::uint64_t capture;
    };

    static Abandoned &abandoned() {
        static auto *const all = new Abandoned;
        return *all;
    }

    // A small call leaves a large buffer alone, so that other graphs can still share that.
    static bool suits(const Buffer &buffer, const Need &need) {
        return need.bytes <= buffer.memory.bytes() && buffer.memory.bytes() <= 4 * need.bytes;
    }

    static bool others_allow(const Buffer &buffer, const Capture &capture, const Need &need) {
        return std::all_of(buffer.uses.begin(), buffer.uses.end(), [&](const auto &each) {
            return each.first == capture.id || (need.output != nullptr && each.second.output == need.output);
        });
    }

    // A buffer of this graph's whose latest call precedes this one. The driver is asked without the lock, which its
    // callback takes.
    Buffer *take_own(const Capture &capture, const Need &need) {
        std::vector<Buffer *> buffers;
        std::vector<Nodes> ends;
        std::unique_lock<std::mutex> held(lock_);
        for (Buffer &each : buffers_) {
            const auto use = each.uses.find(capture.id);
            if (use == each.uses.end() || !suits(each, need) || !others_allow(each, capture, need)) continue;
            if (const std::optional<Nodes> &last = use->second.last) {
                buffers.push_back(&each);
                ends.push_back(*last);
            }
        }
        held.unlock();
        const auto found = find_preceding(api_, capture.frontier(api_).value_or(Nodes{}), ends);
        if (!found) return nullptr;
        held.lock();
        Buffer &buffer = *buffers[*found];
        Use &use = buffer.uses.at(capture.id);
        if (use.last != ends[*found] || !others_allow(buffer, capture, need))
            return nullptr;  // another thread was first
        use = {use.output == need.output ? need.output : nullptr, std::nullopt};
        return &buffer;
    }

    // A buffer of other graphs that write this call's output.
    std::optional<Place> share(const Capture &capture, const Need &need) {
        const std::lock_guard<std::mutex> held(lock_);
        for (auto each = buffers_.begin(); each != buffers_.end(); ++each)
            if (each->uses.count(capture.id) == 0 && suits(*each, need) && others_allow(*each, capture, need)) {
                each->uses[capture.id].output = need.output;
                return each;
            }
        return std::nullopt;
    }

    // The driver reports a destroyed graph about 0.1 ms later, from a thread of its own. Waiting for that, once in a
    // capture, keeps the answer from depending on which thread is quicker.
    bool has_room(const Capture &capture, std::size_t bytes) {
        const auto fits = [&] {
            std::size_t sum = bytes, count = 1;
            for (const Buffer &each : buffers_) {
                const std::size_t size = each.memory.bytes();
                if (each.uses.count(capture.id) > 0 || size >= 2 * bytes || 2 * size <= bytes) continue;
                sum += size;
                ++count;
            }
            return sum <= max_bytes || count <= max_buffers;
        };
        std::unique_lock<std::mutex> held(lock_);
        if (fits()) return true;
        const bool has_waited = std::exchange(last_to_wait_, capture.id) == capture.id;
        return !has_waited && graph_destroyed_.wait_for(held, std::chrono::milliseconds(2), fits);
    }

    // A buffer that the graph has outgrown stays with it, so growing by half at least bounds their sum.
    std::optional<Place> add(const Capture &capture, const Need &need) {
        std::size_t bytes = need.bytes;
        std::unique_lock<std::mutex> held(lock_);
        for (const Buffer &each : buffers_)
            if (const std::size_t size = each.memory.bytes(); size < need.bytes && each.uses.count(capture.id) > 0)
                bytes = std::max(bytes, size + size / 2);
        held.unlock();
        free_abandoned();
        std::list<Buffer> made;
        made.emplace_back(api_, ordinal_, bytes).uses[capture.id].output = need.output;
        if (made.front().memory.data() == nullptr) return std::nullopt;
        held.lock();
        buffers_.splice(buffers_.end(), made);
        return std::prev(buffers_.end());
    }

    // Makes the graph, and every clone and instance of it, keep its use of the buffer alive.
    bool attach(const Capture &capture, Place buffer) {
        constexpr unsigned no_destructor_sync = 1, move_to_graph = 1;
        auto *const claim = new Claim{this, buffer, capture.id};
        Handle object = nullptr;
        if (api_.create_user_object(&object, claim, release, 1, no_destructor_sync) != 0) release(claim);
        else if (api_.retain_user_object(capture.graph, object, 1, move_to_graph) != 0)
            api_.release_user_object(object, 1);
        else return true;
        return false;
    }

    static void release(void *given) {
        const std::unique_ptr<Claim> claim(static_cast<Claim *>(given));
        GraphScratch &self = *claim->owner;
        const std::scoped_lock held(self.lock_, abandoned().lock);
        claim->buffer->uses.erase(claim->capture);
        if (!claim->buffer->uses.empty()) return;
        abandoned().buffers.splice(abandoned().buffers.end(), self.buffers_, claim->buffer);
        any_abandoned_ = true;
        self.graph_destroyed_.notify_all();
    }

    static inline std::atomic<bool> any_abandoned_{false};

    const Api &api_;
    int ordinal_;
    std::mutex lock_;
    std::condition_variable graph_destroyed_;
    std::list<Buffer> buffers_;
    std::uint64_t last_to_wait_ = 0;
};

}  // namespace explorer_runtime
