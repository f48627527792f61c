#include "session.hpp"

#include "../library/linker.hpp"
#include "preload.hpp"
#include "sites.hpp"

#include <pthread.h>
#include <cstdlib>

namespace explorer_runtime {
namespace {

constexpr std::size_t most_met = 1 << 16;    // a program with ever new sizes must not grow without end
constexpr std::size_t most_new_groups = 32;  // a mixture of experts has another at every call

double value_of(const void *scalar, Word type) {
    switch (type) {
    case f16: {
        const unsigned bits = read_as<std::uint16_t>(scalar), exponent = bits >> 10U & 31U;
        const double size =
            std::ldexp((bits & 1023U) + (exponent > 0 ? 1024 : 0), static_cast<int>(std::max(exponent, 1U)) - 25);
        return (bits >> 15U) != 0 ? -size : size;
    }
    case i32: return read_as<std::int32_t>(scalar);
    case f32: return read_as<float>(scalar);
    case f64: return read_as<double>(scalar);
    default: {
        // A problem's scalars are real, and only whether they are 0 matters to its pick.
        const auto part = [&](std::size_t i) {
            return type == c64 ? read_as<float>(scalar, i) : read_as<double>(scalar, i);
        };
        return part(1) == 0 ? part(0) : std::hypot(part(0), part(1));
    }
    }
}

bool tf32_is_switched_off() {
    static const bool off = [] {
        const char *value = std::getenv("NVIDIA_TF32_OVERRIDE");
        return value != nullptr && std::strcmp(value, "0") == 0;
    }();
    return off;
}

void complete(Call &call) {
    Query &query = call.query;
    Shape &shape = query.shape;
    if (call.foreign == nullptr && (call.operands.alpha == nullptr || call.operands.beta == nullptr))
        call.foreign = "a pointer is null";
    if (shape.compute == fast_tf32 && tf32_is_switched_off()) shape.compute = in_f32;
    if (shape.batch == 1) shape.stride_a = shape.stride_b = shape.stride_d = 0;
    if (call.foreign == nullptr) query.beta = beta_of(shape, call.operands, call.scalars_on_device);
    const Word promised = std::max({size_of(shape.type_a), size_of(shape.type_d), call.promised_alignment});
    query.alignment = alignment_of(shape, call.operands, query.beta, promised);
}

std::string joined(const std::vector<Word> &members) {
    std::string text;
    for (const Word n : members) text += (text.empty() ? "" : "+") + std::to_string(n);
    return text;
}

std::uint64_t context_of(int major) {
    const Api *api = api_of(major);
    return api != nullptr ? api->context() : 0;
}

struct Entered {
    std::mutex lock;
    std::vector<std::pair<std::thread::id, std::shared_ptr<Session>>> sessions;
    std::atomic<bool> any{false};
};

Entered &entered() {
    static auto *const all = new Entered;  // never destroyed: a thread may multiply while the process exits
    return *all;
}

}  // namespace

Session::Session(std::shared_ptr<Runtime> runtime, const Options &options)
    : runtime_(std::move(runtime)), options_(options), tally_(options.tally_folder) {
    if (!runtime_) return;
    for (const Pick &pick : runtime_->plan->picks) groups_.insert(pick.guard.tuned.shape.groups);
}

void Session::limit_groups(Call &call) {
    const std::lock_guard<std::mutex> held(lock_);
    if (groups_.count(call.query.shape.groups) > 0) return;
    if (new_groups_ < most_new_groups) {
        groups_.insert(call.query.shape.groups);
        ++new_groups_;
        return;
    }
    call = {};
    call.foreign = "its members' sizes vary from call to call";
}

Session::Verdict Session::serve(int major, Call &call, const void *caller) {
    if (!call.members.empty()) limit_groups(call);
    complete(call);
    Key key{call.query, major, any_context, caller, call.foreign};
    std::unique_lock<std::mutex> held(lock_);
    Met met = find(key, call);
    // Asking the driver takes time, so a call that misses on every GPU is spared that.
    if (met.context != any_context) {
        key.context = context_of(major);
        if (key.context != met.context) met = find(key, call);
    }
    if (met.row == nullptr) return {};
    const Word calls = ++met.row->calls;
    if (met.route) ++met.row->served;
    held.unlock();
    // Finding a site is slow, so it is done for the first calls, and then ever more seldom.
    constexpr Word first_calls = 32;
    if (options_.notes_sites && (calls <= first_calls || (calls & (calls - 1)) == 0)) note_site(*met.row, caller);
    if (!met.route) return {false, success, calls == 1 && quiets_logs()};
    const Outcome outcome = met.route->launch(call.operands);
    if (outcome.declined == nullptr) return {true, outcome.status};
    held.lock();
    --met.row->served;
    set_text(met.row->why, outcome.declined);
    return {};
}

const Session::Met &Session::find(const Key &key, const Call &call) {
    const Known *&recent = recent_[Hash{}(key) % recent_.size()];
    if (recent == nullptr || !(recent->first == key)) recent = &look_up(key, call);
    return recent->second;
}

const Session::Known &Session::look_up(const Key &key, const Call &call) {
    if (const auto found = met_.find(key); found != met_.end()) return *found;
    if (met_.size() >= most_met) {
        recent_ = {};
        met_.clear();
    }
    return *met_.emplace(key, meet(key, call)).first;
}

Session::Met Session::meet(const Key &key, const Call &call) {
    if (base_name(file_at(key.caller)).rfind("libcublas", 0) == 0) return {};
    if (overflow_ == nullptr) {
        overflow_ = tally_.add();
        if (overflow_ == nullptr) overflow_ = &uncounted_;
        overflow_->is_foreign = 1;
        overflow_->pick = -1;
        set_text(overflow_->why, "there are too many distinct calls to count each");
    }
    Met met{tally_.add(), nullptr};
    Row spare{};
    Row &row = met.row != nullptr ? *met.row : spare;
    if (met.row == nullptr) met.row = overflow_;
    else tally_.append(joined(call.members));
    const bool is_readable = call.foreign == nullptr && !call.scalars_on_device;
    row.query = call.query;
    row.alpha = is_readable ? value_of(call.operands.alpha, call.query.shape.scale_type()) : NAN;
    row.beta = is_readable ? value_of(call.operands.beta, call.query.shape.scale_type()) : NAN;
    row.is_foreign = call.foreign != nullptr ? 1 : 0;
    row.pick = -1;
    Miss miss{call.foreign != nullptr ? call.foreign : "its thread had no CUDA context yet"};
    if (call.foreign == nullptr && !runtime_) {
        miss = {"there is no plan"};
    } else if (call.foreign == nullptr) {
        met.context = context_of(static_cast<int>(key.major));
        if (met.context != 0) miss = open_route(met, row, *Device::current(*api_of(static_cast<int>(key.major))));
    }
    set_text(row.why, miss.why.c_str());
    row.got = miss.got;
    row.wanted = miss.wanted;
    return met;
}

Miss Session::open_route(Met &met, Row &row, Device &device) {
    const Staleness stale = device.staleness(runtime_->plan->tuned_on);
    if (stale.what != nullptr && options_.tells_staleness)
        say_once("the plan was tuned elsewhere (this is " + stale.text + "), so the default calls run" +
                 (stale.is_library_alone ? ", but for generated kernels" : ""));
    auto route = std::make_shared<const Route>(runtime_, device, row.query);
    if (!route->may_serve_elsewhere()) met.context = any_context;
    if (route->pick() == nullptr) return route->miss();
    row.pick = runtime_->plan->number_of(*route->pick());
    met.route = std::move(route);
    return {};
}

void Session::note_site(Row &row, const void *caller) {
    decltype(row.sites)::value_type site{};
    set_text(site, site_of(caller).c_str());
    const std::lock_guard<std::mutex> held(lock_);
    auto *const place = std::find_if(row.sites.begin(), row.sites.end(),
                                     [&](const auto &each) { return each == site || each[0] == 0; });
    if (place != row.sites.end()) *place = site;
}

std::size_t Session::copy_rows(char *into, std::size_t room) {
    const std::lock_guard<std::mutex> held(lock_);
    return tally_.copy(into, room);
}

void enter(const std::shared_ptr<Session> &session) {
    Entered &all = entered();
    const std::lock_guard<std::mutex> held(all.lock);
    all.sessions.emplace_back(std::this_thread::get_id(), session);
    all.any = true;
}

void leave(const std::shared_ptr<Session> &session) {
    Entered &all = entered();
    const std::lock_guard<std::mutex> held(all.lock);
    auto found = std::find(all.sessions.rbegin(), all.sessions.rend(), std::pair{std::this_thread::get_id(), session});
    if (found == all.sessions.rend())  // a generator may be resumed on another thread
        found = std::find_if(all.sessions.rbegin(), all.sessions.rend(),
                             [&](const auto &each) { return each.second == session; });
    if (found != all.sessions.rend()) all.sessions.erase(std::next(found).base());
    all.any = !all.sessions.empty();
}

Session *active_session(std::shared_ptr<Session> &held) {
    if (has_forked()) return nullptr;
    Entered &all = entered();
    if (all.any.load(std::memory_order_relaxed)) {
        const std::lock_guard<std::mutex> locked(all.lock);
        for (const auto &[thread, session] : all.sessions)
            if (thread == std::this_thread::get_id()) held = session;
        if (!held && !all.sessions.empty()) held = all.sessions.back().second;
    }
    return held ? held.get() : preloaded_session();
}

bool has_forked() {
    static std::atomic<bool> forked{false};
    [[maybe_unused]] static const int watching = pthread_atfork(nullptr, nullptr, [] { forked = true; });
    return forked.load(std::memory_order_relaxed);
}

}  // namespace explorer_runtime
