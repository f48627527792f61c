// The fake driver's streams, events and graphs.
//
// With `finds_races` set, it keeps the order that a GPU would guarantee among the launches since the context was last
// synchronised, and counts as a `race` each pair that writes the same memory with no order between them.

#include "fake.hpp"

#include <cuda.h>
#include <algorithm>
#include <array>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <thread>
#include <vector>

namespace {

struct Range {
    const char *first, *end;

    [[nodiscard]] bool overlaps(const Range &other) const { return first < other.end && other.first < end; }
};

struct Work {
    std::function<void()> run;
    std::vector<Range> writes;
};

using Launches = std::set<std::size_t>;
using Objects = std::vector<std::shared_ptr<CUuserObject_st>>;

}  // namespace

struct CUuserObject_st {
    void *data;
    CUhostFn destroy;

    ~CUuserObject_st() { destroy(data); }
};

struct CUgraphNode_st {
    std::size_t number;
    Work work;
    std::vector<CUgraphNode> dependencies;
};

// A clone or an instance shares the nodes, and holds the user objects too.
struct CUgraph_st {
    std::shared_ptr<std::deque<CUgraphNode_st>> nodes = std::make_shared<std::deque<CUgraphNode_st>>();
    Objects objects;
    cuuint64_t id = 0;
    bool is_invalid = false;
};
struct CUgraphExec_st : CUgraph_st {};

// A point in a stream.
struct CUevent_st {
    Launches after;
    CUgraph capture = nullptr;
    std::vector<CUgraphNode> frontier;
};

namespace {

struct Stream : CUevent_st {
    unsigned long long generation = 0;
    bool is_created = false;
};

struct Streams {
    std::recursive_mutex lock;
    std::map<CUstream, Stream> known;
    std::vector<std::vector<Range>> writes;  // of each pending launch
    Launches awaited;                        // by the host
    Objects in_flight;
    std::map<CUevent, std::int64_t> event_us;
    cuuint64_t captures = 0, generations = 0;
};

Streams &all() {
    static auto *const streams = new Streams;
    return *streams;
}

using Lock = std::lock_guard<std::recursive_mutex>;

thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

void execute(const Work &work, Launches &after) {
    if (fake_get("finds_races") != 0) {
        for (std::size_t other = 0; other < all().writes.size(); ++other) {
            if (after.count(other) > 0 || all().awaited.count(other) > 0) continue;
            for (const Range &theirs : all().writes[other])
                for (const Range &ours : work.writes) fake_add("races", ours.overlaps(theirs) ? 1 : 0);
        }
        after.insert(all().writes.size());
        all().writes.push_back(work.writes);
    }
    if (work.run) work.run();
}

void enqueue(void *handle, Work work) {
    std::unique_lock<std::recursive_mutex> held(all().lock);
    Stream &stream = all().known[static_cast<CUstream>(handle)];
    if (stream.capture != nullptr) {
        auto &nodes = *stream.capture->nodes;
        stream.frontier = {&nodes.emplace_back(CUgraphNode_st{nodes.size(), std::move(work), stream.frontier})};
        return;
    }
    execute({{}, work.writes}, stream.after);
    held.unlock();  // so that the thread sanitizer sees two threads write one buffer
    if (work.run) work.run();
}

Range range_of(const FakeMatrix &x, std::int64_t rows, std::int64_t cols, std::int64_t batch) {
    const std::map<int, int> sizes{{1, 8}, {2, 2}, {4, 8}, {5, 16}, {14, 2}, {28, 1}};  // else 4
    if (x.op != 0) std::swap(rows, cols);
    const std::int64_t elements = (batch - 1) * x.stride + (rows - 1) * x.row_step + (cols - 1) * x.col_step + 1;
    const auto *first = static_cast<const char *>(x.data);
    return {first, first + elements * (sizes.count(x.type) > 0 ? sizes.at(x.type) : 4)};
}

bool only_loads(const FakeProduct &p) {
    const FakeAllocation room = fake_allocation_at(p.d.data);
    const Lock held(all().lock);
    const Stream &stream = all().known[static_cast<CUstream>(p.stream)];
    if (!room.is_mapped || !stream.is_created || stream.capture != nullptr) return false;
    const auto *workspace = static_cast<const char *>(p.workspace);
    for (const Range &each : {range_of(p.a, p.m, p.k, p.batch), range_of(p.b, p.k, p.n, p.batch),
                              range_of(p.d, p.m, p.n, p.batch), Range{workspace, workspace + p.workspace_bytes}})
        if (!p.indirect && each.first != nullptr && (each.first < room.first || each.end > room.first + room.bytes))
            std::abort();
    return true;
}

}  // namespace

extern "C" {

bool fake_capture_forbids() {
    const Lock held(all().lock);
    const auto is_capturing = [](const auto &each) { return each.second.capture != nullptr; };
    return capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED &&
           std::any_of(all().known.begin(), all().known.end(), is_capturing);
}

void fake_take_time(const char *knob) {
    fake_add("gpu_us", fake_get(knob));
    std::this_thread::sleep_for(std::chrono::microseconds(fake_get(knob)));
}

bool fake_enqueue(const FakeProduct *product) {
    if (only_loads(*product)) return false;
    const FakeProduct &p = *product;
    std::array<std::array<char, 16>, 2> scalars{};
    const Range scalar = range_of({p.alpha, p.scale_type, 0, 1, 1, 0}, 1, 1, 1);
    for (std::size_t i = 0; i < 2 && !p.scalars_on_device; ++i)
        std::memcpy(scalars[i].data(), i == 0 ? p.alpha : p.beta, static_cast<std::size_t>(scalar.end - scalar.first));
    const auto *workspace = static_cast<const char *>(p.workspace);
    Work work{[copy = p, scalars]() mutable {
                  if (!copy.scalars_on_device) copy.alpha = scalars[0].data(), copy.beta = scalars[1].data();
                  if (copy.workspace_bytes > 0) std::memset(copy.workspace, 1, copy.workspace_bytes);
                  fake_multiply(&copy);
              },
              {{workspace, workspace + p.workspace_bytes}}};
    if (!p.indirect) work.writes.push_back(range_of(p.d, p.m, p.n, p.batch));
    enqueue(p.stream, std::move(work));
    return true;
}

// It is taken to write the first byte at each of its arguments that points into an allocation. The runtime's list of
// arguments ends with a null.
void fake_enqueue_kernel(void *stream, void **arguments) {
    Work work;
    for (; *arguments != nullptr && fake_get("finds_races") != 0; ++arguments)
        if (const char *place = *static_cast<const char **>(*arguments); fake_allocation_at(place).first != nullptr)
            work.writes.push_back({place, place + 1});
    enqueue(stream, std::move(work));
}

void fake_forget(const FakeAllocation *allocation, bool is_in_order) {
    const Lock held(all().lock);
    for (std::size_t launch = 0; launch < all().writes.size(); ++launch)
        for (Range &each : all().writes[launch])
            if (each.overlaps({allocation->first, allocation->first + allocation->bytes})) {
                if (!is_in_order && all().awaited.count(launch) == 0) fake_add("races", 1);
                each = {};
            }
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    return std::swap(*mode, capture_mode), CUDA_SUCCESS;
}

// A destroyed stream's handle is given out again at once, as the driver does.
CUresult cuStreamCreate(CUstream *made, unsigned) {
    const Lock held(all().lock);
    std::uintptr_t handle = 1 << 20;
    while (all().known[ *made = reinterpret_cast<CUstream>(handle)].is_created) ++handle;
    all().known[*made] = {{}, ++all().generations, true};
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
    const Lock held(all().lock);
    return all().known.erase(stream), CUDA_SUCCESS;
}

// Tests may also make up handles. A new stream under such a handle needs a new `streams_made`.
CUresult cuStreamGetId(CUstream handle, unsigned long long *id) {
    const Lock held(all().lock);
    const Stream &stream = all().known[handle];
    if (stream.capture != nullptr) return stream.capture->is_invalid = true, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    const auto made = static_cast<unsigned long long>(fake_get("streams_made")) + stream.generation;
    return *id = reinterpret_cast<std::uintptr_t>(handle) + (made << 48U), CUDA_SUCCESS;
}

CUresult cuStreamGetGreenCtx(CUstream, CUgreenCtx *green) {
    return *green = fake_get("green") != 0 ? reinterpret_cast<CUgreenCtx>(&all()) : nullptr, CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
    const Lock held(all().lock);
    return all().awaited.merge(Launches(all().known[stream].after)), CUDA_SUCCESS;
}

// Only now are the graphs that were destroyed in flight really gone. Events from before it must not be waited for.
CUresult cuCtxSynchronize() {
    Objects released;
    const Lock held(all().lock);
    for (auto &each : all().known) each.second.after.clear();
    all().writes.clear();
    all().awaited.clear();
    return released.swap(all().in_flight), CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned) { return *event = new CUevent_st, CUDA_SUCCESS; }
CUresult cuEventDestroy(CUevent event) { return delete event, CUDA_SUCCESS; }

CUresult cuEventRecord(CUevent event, CUstream stream) {
    const Lock held(all().lock);
    all().event_us[event] = fake_get("gpu_us");
    return *event = all().known[stream], CUDA_SUCCESS;
}

// The GPU's clock moves only with `gpu_us`. The newer headers rename this function, and the driver has both.
#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float *ms, CUevent start, CUevent stop) {
    const Lock held(all().lock);
    return *ms = static_cast<float>(all().event_us[stop] - all().event_us[start]) / 1000, CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream handle, CUevent event, unsigned) {
    const Lock held(all().lock);
    Stream &stream = all().known[handle];
    if (event->capture == nullptr) return stream.after.merge(Launches(event->after)), CUDA_SUCCESS;
    stream.capture = event->capture;
    stream.frontier.insert(stream.frontier.end(), event->frontier.begin(), event->frontier.end());
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
    const Lock held(all().lock);
    (all().known[stream].capture = new CUgraph_st)->id = ++all().captures;
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
    const Lock held(all().lock);
    *graph = all().known[stream].capture;
    for (auto &[handle, each] : all().known)
        if (each.capture == *graph) each.capture = nullptr, each.frontier.clear();
    return (*graph)->is_invalid ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
}

CUresult cuStreamGetCaptureInfo_v2(CUstream handle, CUstreamCaptureStatus *status, cuuint64_t *id, CUgraph *graph,
                                   const CUgraphNode **frontier, size_t *count) {
    const Lock held(all().lock);
    const Stream &stream = all().known[handle];
    *status = stream.capture != nullptr ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
    if (stream.capture != nullptr && graph != nullptr) *id = (*graph = stream.capture)->id;
    if (frontier != nullptr) *frontier = stream.frontier.data(), *count = stream.frontier.size();
    return CUDA_SUCCESS;
}

CUresult cuGraphNodeGetDependencies(CUgraphNode node, CUgraphNode *found, CUgraphEdgeData *, size_t *count) {
    fake_add("nodes_visited", found == nullptr ? 1 : 0);
    if (found != nullptr) std::copy(node->dependencies.begin(), node->dependencies.end(), found);
    return *count = node->dependencies.size(), CUDA_SUCCESS;
}

#undef cuGraphNodeGetDependencies
CUresult cuGraphNodeGetDependencies(CUgraphNode node, CUgraphNode *found, size_t *count) {
    return cuGraphNodeGetDependencies_v2(node, found, nullptr, count);
}

CUresult cuGraphCreate(CUgraph *graph, unsigned) { return *graph = new CUgraph_st, CUDA_SUCCESS; }
CUresult cuGraphClone(CUgraph *clone, CUgraph graph) { return *clone = new CUgraph_st(*graph), CUDA_SUCCESS; }
CUresult cuGraphDestroy(CUgraph graph) { return delete graph, CUDA_SUCCESS; }
CUresult cuGraphExecDestroy(CUgraphExec instance) { return delete instance, CUDA_SUCCESS; }

// Only as the sole node of its parent.
CUresult cuGraphAddChildGraphNode(CUgraphNode *, CUgraph parent, const CUgraphNode *, size_t, CUgraph child) {
    return *parent = *child, CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *instance, CUgraph graph, unsigned long long) {
    return *instance = new CUgraphExec_st{*graph}, CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec instance, CUstream handle) {
    const Lock held(all().lock);
    Stream &stream = all().known[handle];
    std::vector<Launches> ends(instance->nodes->size(), stream.after);
    for (const CUgraphNode_st &node : *instance->nodes) {
        for (CUgraphNode earlier : node.dependencies) ends[node.number].merge(Launches(ends[earlier->number]));
        execute(node.work, ends[node.number]);
    }
    for (Launches &each : ends) stream.after.merge(each);
    all().in_flight.insert(all().in_flight.end(), instance->objects.begin(), instance->objects.end());
    return CUDA_SUCCESS;
}

CUresult cuUserObjectCreate(CUuserObject *object, void *data, CUhostFn destroy, unsigned, unsigned flags) {
    if (flags != CU_USER_OBJECT_NO_DESTRUCTOR_SYNC) return CUDA_ERROR_INVALID_VALUE;
    return *object = new CUuserObject_st{data, destroy}, CUDA_SUCCESS;
}

CUresult cuUserObjectRelease(CUuserObject object, unsigned) { return delete object, CUDA_SUCCESS; }

CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned, unsigned flags) {
    if (flags != CU_GRAPH_USER_OBJECT_MOVE) return CUDA_ERROR_INVALID_VALUE;
    const Lock held(all().lock);
    return graph->objects.emplace_back(object), CUDA_SUCCESS;
}
}
