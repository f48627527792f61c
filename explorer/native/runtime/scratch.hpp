// Device memory for the steps of one call. No two calls that can overlap on the GPU get the same, and nothing here
// waits for the GPU.
#pragma once

#include "eager_scratch.hpp"
#include "graph_scratch.hpp"

namespace explorer_runtime {

// Of one context.
struct Scratch {
    Scratch(const Api &functions, int ordinal)
        : api(functions), pool(Pool::of(functions, ordinal)), in_graphs(functions, ordinal) {}

    // Gives back to the driver what no call or graph is using.
    void trim() {
        const RelaxedCapture relaxed(api);
        pool.trim();
        GraphScratch::free_abandoned();
    }

    const Api &api;
    Pool &pool;
    StreamBuffers of_streams;
    GraphScratch in_graphs;
};

// One call's scratch, held while its steps are launched.
class Lease {
  public:
    Lease(Scratch &scratch, const GraphScratch::Need &need, Handle stream) : scratch_(scratch) {
        const RelaxedCapture relaxed(scratch.api);
        capture_ = Capture::of(scratch.api, stream);
        if (capture_.status == Capture::invalid) {
            why_not_ = Reason::invalid_stream;
        } else if (capture_.status == Capture::active) {
            const GraphScratch::Grant grant = scratch.in_graphs.begin_call(capture_, need);
            of_graph_ = grant.buffer;
            why_not_ = grant.why_not;
            if (of_graph_ != nullptr) memory_ = of_graph_->memory.data();
        } else {
            if (need.bytes <= StreamBuffers::bytes_each) of_stream_ = scratch.of_streams.take(scratch.api, stream);
            memory_ = of_stream_ != nullptr ? of_stream_->memory : scratch.pool.allocate(need.bytes, stream);
        }
    }

    ~Lease() {
        if (of_stream_ != nullptr) {
            StreamBuffers::give_back(*of_stream_);
        } else if (memory_ != nullptr) {
            const RelaxedCapture relaxed(scratch_.api);
            if (of_graph_ != nullptr) scratch_.in_graphs.end_call(capture_, *of_graph_);
            else scratch_.api.free_in_order(memory_, capture_.stream);
        }
    }

    Lease(const Lease &) = delete;
    Lease &operator=(const Lease &) = delete;

    // Null if there is none to be had, and then `why_not` tells the reason.
    [[nodiscard]] void *memory() const { return memory_; }
    [[nodiscard]] Reason why_not() const { return why_not_; }

  private:
    Scratch &scratch_;
    Capture capture_;
    StreamBuffers::Buffer *of_stream_ = nullptr;
    GraphScratch::Buffer *of_graph_ = nullptr;
    void *memory_ = nullptr;
    Reason why_not_ = Reason::no_scratch;
};

}  // namespace explorer_runtime
