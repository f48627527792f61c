#include "observer.hpp"

#include "../library/linker.hpp"

#include <dlfcn.h>
#include <unistd.h>
#include <chrono>
#include <cstdlib>

namespace explorer_runtime {
namespace {

constexpr Word checks_a_pick = 3, was_wrong = -1;
constexpr std::size_t findings_bytes = 256, max_watches = 4096;

Observer *exiting = nullptr;

// What the comparison writes. Each of the two sizes is a double that is not negative, so their bits have their order.
struct Findings {
    Word wrong = 0;
    double difference = 0, largest = 0;
};

Word now_ns() { return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count(); }

// Only such a call lets the host run far ahead of the GPU, and beside it an event costs nothing.
bool is_long(const Shape &x) {
    const auto product = [&](Word one, Word other) { return static_cast<double>(one) * static_cast<double>(other); };
    const double elements = product(x.m, x.k) + product(x.k, x.n) + product(x.m, x.n);
    return std::max(elements / 1e6, product(x.m * x.n, x.k) / 1e8) * static_cast<double>(x.batch) >= 1;
}

// The comparison knows no scales, gradients or groups.
bool can_compare(const Shape &x) {
    return x.scaling == unscaled && x.groups == 0 && !is_fp8(x.type_a) && x.epilogue != gelu_gradient &&
           !x.has_bias_gradient();
}

}  // namespace

struct Observer::Driver {
    template <typename... Parameters> static auto find(const char *name) -> int (*)(Parameters...) {
        return reinterpret_cast<int (*)(Parameters...)>(real_dlsym()(loaded("libcuda.so.1"), name));
    }

    int (*create_event)(Handle *, unsigned) = find<Handle *, unsigned>("cuEventCreate");
    int (*record)(Handle, Handle) = find<Handle, Handle>("cuEventRecord");
    int (*elapsed_ms)(float *, Handle, Handle) = find<float *, Handle, Handle>("cuEventElapsedTime");
    int (*free)(void *) = find<void *>("cuMemFree_v2");
    int (*copy_to_host)(void *, const void *, std::size_t,
                        Handle) = find<void *, const void *, std::size_t, Handle>("cuMemcpyDtoHAsync_v2");

    [[nodiscard]] bool is_whole() const {
        dlerror();
        return create_event != nullptr && record != nullptr && elapsed_ms != nullptr && free != nullptr &&
               copy_to_host != nullptr;
    }

    // Negative until both events have passed.
    [[nodiscard]] double us_between(Handle start, Handle stop) const {
        float ms = 0;
        return elapsed_ms(&ms, start, stop) == 0 ? 1e3 * ms : -1;
    }
};

Observer::Observer(Observation level, const Plan *plan) : level_(level) {
    if (plan == nullptr) return;
    for (const Kernel &each : plan->kernels)
        if (each.name.rfind("explorer_observe", 0) == 0) kernel_ = &each;
}

void Observer::time_loading(const std::function<void()> &work) {
    const Word began = now_ns();
    work();
    if (first_row_ == nullptr) loading_ns_ += now_ns() - began;
}

Observer::Next Observer::observe(const Call &call, Row &row, bool has_pick, const RunPick &run_pick) {
    const Word now = now_ns();
    Word none = 0;
    __atomic_compare_exchange_n(&row.observed.first_ns, &none, now, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
    const auto has_returned = [&row](int) { __atomic_store_n(&row.observed.last_ns, now_ns(), __ATOMIC_RELAXED); };
    if (Row *no_row = nullptr; first_row_.compare_exchange_strong(no_row, &row)) {
        row.observed.loading_ns = loading_ns_;
        process_ = getpid();
        exiting = this;
        std::atexit(at_exit);  // later than CUDA's own, so it runs before that
    }
    const Api *api = call.unsupported == Reason::none ? api_of(static_cast<int>(call.major)) : nullptr;
    const int capture = api != nullptr ? Capture::of(*api, call.operands.stream).status : Capture::invalid;
    if (capture == Capture::active) add_to(row.observed.captured, 1);
    const bool is_wanted = level_ == Observation::each || (level_ == Observation::gpu && is_long(call.query.shape));
    if (!is_wanted || capture != Capture::none || is_busy_.exchange(true)) {
        if (!run_pick()) return {true, has_returned};
        has_returned(success);
        return {false};
    }

    const RelaxedCapture relaxed(*api);
    const bool is_ready = begin(*api);
    if (is_ready && first_event_ns_ == 0 && driver_->record(first_event_, call.operands.stream) == 0)
        first_event_ns_ = now;
    Next next = is_ready && function_ != nullptr ? in_depth(call, row, has_pick, run_pick) : Next{!run_pick()};
    const auto end = [this, api, is_ready, has_returned, stream = call.operands.stream,
                      rest = std::move(next.afterwards)](int status) {
        const RelaxedCapture still_relaxed(*api);
        if (rest) rest(status);
        if (is_ready) driver_->record(last_event_, stream);
        is_busy_ = false;
        has_returned(status);
    };
    if (next.runs_default) return {true, end};
    end(success);
    return {false};
}

// Returns whether the current context is the one that is watched.
bool Observer::begin(const Api &api) {
    if (api_ != nullptr) return api.context() == context_;
    static const Driver driver;
    Device *device = Device::current(api);
    if (device == nullptr || !driver.is_whole() || driver.create_event(&first_event_, 0) != 0 ||
        driver.create_event(&last_event_, 0) != 0)
        return false;
    api_ = &api;
    driver_ = &driver;
    context_ = device->context;
    if (level_ == Observation::each && kernel_ != nullptr) function_ = device->function(*kernel_);
    return true;
}

void Observer::at_exit() {
    Observer &self = *exiting;
    if (getpid() != self.process_) return;  // a fork shares the rows, and not the context
    Observed &seen = self.first_row_.load()->observed;
    seen.exit_ns = now_ns();
    if (self.is_busy_.exchange(true) || self.first_event_ns_ == 0 || self.api_->context() != self.context_) return;
    const double us = self.driver_->us_between(self.first_event_, self.last_event_);
    const Word finished_ns = us < 0 ? seen.exit_ns : self.first_event_ns_ + static_cast<Word>(1e3 * us);
    __atomic_store_n(&seen.last_ns, std::max(count_in(seen.last_ns), finished_ns), __ATOMIC_RELAXED);
    for (const Stopwatch &each : self.watches_) self.read(each);
}

Observer::Next Observer::in_depth(const Call &call, Row &row, bool has_pick, const RunPick &run_pick) {
    const Word checks = has_pick ? checks_[row.pick] : checks_a_pick;
    if (checks == was_wrong) return time(call, row, false, [] { return false; });
    if (checks < checks_a_pick && can_compare(call.query.shape)) return check(call, row, run_pick);
    return time(call, row, has_pick, run_pick);
}

// The pick runs on the program's own memory. Its result is put aside and C is put back, and then the default call runs.
Observer::Next Observer::check(const Call &call, Row &row, const RunPick &run_pick) {
    const Shape &x = call.query.shape;
    const auto bytes = static_cast<std::size_t>(x.m * x.n * x.batch * size_of(x.type_d));
    const bool adds = call.query.beta != beta_zero;
    ++checks_[row.pick];
    void *memory = nullptr;
    if (api_->allocate(&memory, findings_bytes + (adds ? 2 : 1) * bytes) != 0) return {true};
    const Findings zeros;
    api_->copy_to_device(memory, &zeros, sizeof zeros, call.operands.stream);
    const bool was_served = look(adds ? Look::save_c : Look::hold, call, memory) && run_pick();
    if (was_served && !look(Look::take_d, call, memory)) {
        driver_->free(memory);
        return {false};  // C cannot be put back, so the pick's result stays
    }
    return {true, [this, call, &row, memory, was_served](int status) {
                Findings found;
                Handle stream = call.operands.stream;
                const bool is_read = was_served && status == success && look(Look::compare, call, memory) &&
                                     driver_->copy_to_host(&found, memory, sizeof found, stream) == 0;
                if (api_->synchronize_stream(stream) == 0 && is_read) {
                    Observed &seen = row.observed;
                    ++seen.checked;
                    seen.wrong += found.wrong;
                    if (found.difference > 0)
                        seen.difference = std::max(seen.difference, found.difference / found.largest);
                    if (found.wrong > 0) checks_[row.pick] = was_wrong;
                }
                driver_->free(memory);
            }};
}

// Ever fewer calls are timed, the pick's and the default's in turns. Later samples replace the first.
Observer::Next Observer::time(const Call &call, Row &row, bool has_pick, const RunPick &run_pick) {
    Schedule &schedule = schedules_[&row];
    const Word calls = count_in(row.calls);
    Handle stream = call.operands.stream;
    if (calls < schedule.next_call || !take_watch()) return {!run_pick()};
    Stopwatch &watch = watches_.back();
    // A kernel holds the stream while the host makes the call, so that the events see only the GPU's time.
    const auto start = [&] { return look(Look::hold, call, nullptr) && driver_->record(watch.start, stream) == 0; };
    if (events_us_ < 0 && start() && driver_->record(watch.stop, stream) == 0 && api_->synchronize_stream(stream) == 0)
        events_us_ = driver_->us_between(watch.start, watch.stop);
    if (!start()) return {!run_pick()};
    schedule.next_call = calls + 1 + calls / 8;
    const std::size_t turn = schedule.samples++;
    const bool was_served = has_pick && turn % 2 == 1 && run_pick();
    auto &samples = was_served ? row.observed.pick_us : row.observed.default_us;
    double *const sample = &samples[turn / (has_pick ? 2 : 1) % samples.size()];
    return {!was_served, [this, &watch, stream, sample](int status) {
                if (status == success && driver_->record(watch.stop, stream) == 0) watch.sample = sample;
            }};
}

// Returns whether the stopwatch is done with.
bool Observer::read(const Stopwatch &watch) const {
    constexpr double min_us = 0.001;  // since 0 is no sample
    if (watch.sample == nullptr) return true;
    const double us = driver_->us_between(watch.start, watch.stop);
    if (us >= 0) *watch.sample = std::max(us - std::max(events_us_, 0.0), min_us);
    return us >= 0;
}

// Puts a stopwatch at the end of the queue: the oldest if it is done with, since the host may be far ahead of the GPU.
bool Observer::take_watch() {
    Stopwatch watch;
    if (!watches_.empty() && read(watches_.front())) {
        watch = {watches_.front().start, watches_.front().stop};
        watches_.pop_front();
    } else if (watches_.size() >= max_watches || driver_->create_event(&watch.start, 0) != 0 ||
               driver_->create_event(&watch.stop, 0) != 0) {
        return false;
    }
    watches_.push_back(watch);
    return true;
}

bool Observer::look(Look mode, const Call &call, void *memory) const {
    constexpr unsigned blocks = 2048, threads = 256;
    Shape shape = call.query.shape;
    Operands x = call.operands;
    Scalars scalars = scalars_of(call.query, x);
    Word scale_type = shape.scale_type(), adds = call.query.beta != beta_zero ? 1 : 0;
    shape.bias_type = shape.actual_bias_type();
    std::array<void *, 12> arguments{&mode, &memory, &shape,   &x.a,        &x.b, &x.c,
                                     &x.d,  &x.bias, &scalars, &scale_type, &adds};
    const bool holds = mode == Look::hold;
    const LaunchConfig config{{holds ? 1 : blocks, 1, 1}, {holds ? 1 : threads, 1, 1}, 0, x.stream, nullptr, 0};
    return api_->launch(&config, function_, arguments.data(), nullptr) == 0;
}

}  // namespace explorer_runtime
