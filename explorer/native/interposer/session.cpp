#include "session.hpp"

#include "../library/linker.hpp"
#include "hash.hpp"
#include "preload.hpp"
#include "sites.hpp"

#include <cstdlib>

namespace explorer_runtime {
namespace {

constexpr std::size_t max_new_groups = 32;  // a mixture of experts has another at every call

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
    if (call.unsupported == Reason::none && (call.operands.alpha == nullptr || call.operands.beta == nullptr))
        call.unsupported = Reason::null_pointer;
    if (shape.compute == fast_tf32 && tf32_is_switched_off()) shape.compute = in_f32;
    if (static_cast<std::size_t>(query.workspace) <= no_workspace_bytes) query.forbidden |= takes_memory;
    if (shape.batch == 1) shape.stride_a = shape.stride_b = shape.stride_d = 0;
    if (call.unsupported == Reason::none) query.beta = beta_of(shape, call.operands, call.scalars_on_device);
    const Word promised =
        shape.indirect != 0 ? std::max({size_of(shape.type_a), size_of(shape.type_d), call.promised_alignment}) : 0;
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

}  // namespace

Session::Session(std::shared_ptr<Runtime> runtime, const Options &options)
    : runtime_(std::move(runtime)), options_(options), counters_(options.is_collected, options.counters_folder) {
    if (options.observation != Observation::none)
        observer_ = std::make_unique<Observer>(options.observation, runtime_ ? runtime_->plan.get() : nullptr);
    if (!runtime_) return;
    for (const Pick &pick : runtime_->plan->picks) groups_.insert(pick.guard.tuned.shape.groups);
}

void Session::load(Device &device, Handle lt_handle) {
    const auto work = [&] { runtime_->load(device, lt_handle); };
    if (observer_) observer_->time_loading(work);
    else work();
}

void Session::limit_groups(Call &call) {
    const std::lock_guard<std::mutex> held(lock_);
    if (groups_.count(call.query.shape.groups) > 0) return;
    if (new_groups_ < max_new_groups) {
        groups_.insert(call.query.shape.groups);
        ++new_groups_;
        return;
    }
    call = {};
    call.unsupported = Reason::varying_members;
}

Session::Verdict Session::serve(int major, Call &call, const void *caller) {
    GraphScratch::free_abandoned();
    if (!call.members.empty()) limit_groups(call);
    complete(call);
    if (options_.serves_without_workspace) call.query.forbidden &= ~takes_memory;
    call.caller = caller;
    call.major = major;
    call.context = any_context;
    std::optional<Dispatch> spare;
    const Dispatch *dispatch = &find(call, spare);
    // Asking the driver takes time, so a call that misses on every GPU is spared that.
    if (dispatch->context != any_context) {
        call.context = context_of(major);
        if (call.context != dispatch->context) dispatch = &find(call, spare);
    }
    if (dispatch->row == nullptr) return {};
    Row &row = *dispatch->row;
    const Word calls = add_to(row.calls, 1);
    if (dispatch->route) add_to(row.served, 1);
    // Finding a site is slow, so it is done for the first calls, and then ever more seldom.
    constexpr Word first_calls = 32;
    if (options_.notes_sites && (calls <= first_calls || (calls & (calls - 1)) == 0)) note_site(row, caller);
    return observer_ ? serve_observed(call, *dispatch, calls) : launch(call, *dispatch, calls);
}

Session::Verdict Session::launch(const Call &call, const Dispatch &dispatch, Word calls) {
    if (!dispatch.route) return {false, success, calls == 1 && quiets_logs()};
    const Outcome outcome = dispatch.route->launch_in(call.context, call.handle, call.operands);
    if (outcome.declined == Reason::none) return {true, static_cast<int>(outcome.status)};
    note_decline(*dispatch.row, outcome.declined);
    return {};
}

Session::Verdict Session::serve_observed(const Call &call, const Dispatch &dispatch, Word calls) {
    Verdict verdict;
    const auto run_pick = [&] { return (verdict = launch(call, dispatch, calls)).was_served; };
    auto [runs_default, afterwards] = observer_->observe(call, *dispatch.row, dispatch.route != nullptr, run_pick);
    return runs_default ? Verdict{false, success, verdict.is_to_be_logged, std::move(afterwards)} : verdict;
}

const Session::Dispatch &Session::find(const Call &call, std::optional<Dispatch> &spare) {
    const Kind &kind = call;
    return dispatches_.of(
        {&kind, sizeof kind, hash_of(kind)}, spare, [&] { return decide(call); },
        [&](const Decision &decision) { return add_row(call, decision); });
}

// No lock is held here, since the library may wait for the GPU.
Session::Decision Session::decide(const Call &call) {
    if (base_name(file_at(call.caller)).rfind("libcublas", 0) == 0) return {{}, {}, false};
    if (call.unsupported != Reason::none) return {{}, {call.unsupported}};
    if (!runtime_) return {{}, {options_.why_no_plan}};
    const Api *api = api_of(static_cast<int>(call.major));
    Device *device = api != nullptr ? Device::current(*api) : nullptr;
    if (device == nullptr) return {{nullptr, nullptr, 0}, {Reason::no_context}};
    const Staleness stale = device->staleness(runtime_->plan->tuned_on);
    if (stale.what != nullptr && options_.tells_staleness)
        say_once("the plan was tuned elsewhere (this is " + stale.text + "), so the default calls run" +
                 (stale.is_library_alone ? ", but for generated kernels" : ""));
    load(*device, call.handle);  // in case the handle was made before the plan came, or on another context
    auto route = std::make_shared<const Route>(runtime_, *device, call.query, Resources{call.handle, {}});
    const std::uint64_t context = route->may_serve_elsewhere() ? device->context : any_context;
    if (route->pick() == nullptr) return {{nullptr, nullptr, context}, route->miss()};
    return {{nullptr, std::move(route), context}, {}};
}

Session::Dispatch Session::add_row(const Call &call, const Decision &decision) {
    Dispatch dispatch = decision.dispatch;
    if (!decision.is_counted) return dispatch;
    const std::lock_guard<std::mutex> held(lock_);
    if (overflow_ == nullptr) {
        overflow_ = counters_.add();
        if (overflow_ == nullptr) overflow_ = &uncounted_;
        overflow_->is_unsupported = 1;
        overflow_->pick = -1;
    }
    const std::uint64_t kind = digest_of<Kind>(call);
    if (const auto known = rows_.find(kind); known != rows_.end())
        return {known->second, dispatch.route, dispatch.context};
    dispatch.row = counters_.add(joined(call.members));
    if (dispatch.row == nullptr) {
        overflow_->miss = counters_.why_full();
        return {overflow_, dispatch.route, dispatch.context};
    }
    rows_.emplace(kind, dispatch.row);
    Row &row = *dispatch.row;
    const bool is_readable = call.unsupported == Reason::none && !call.scalars_on_device;
    row.query = call.query;
    row.alpha = is_readable ? value_of(call.operands.alpha, call.query.shape.scale_type()) : NAN;
    row.beta = is_readable ? value_of(call.operands.beta, call.query.shape.scale_type()) : NAN;
    row.is_unsupported = call.unsupported != Reason::none ? 1 : 0;
    row.pick = dispatch.route ? runtime_->plan->number_of(*dispatch.route->pick()) : -1;
    row.algo = static_cast<Word>(call.algo);
    row.miss = decision.miss;
    return dispatch;
}

void Session::note_site(Row &row, const void *caller) {
    decltype(row.sites)::value_type site{};
    site_of(caller).copy(site.data(), site.size() - 1);
    const std::lock_guard<std::mutex> held(lock_);
    auto *const place = std::find_if(row.sites.begin(), row.sites.end(),
                                     [&](const auto &each) { return each == site || each[0] == 0; });
    if (place != row.sites.end()) *place = site;
}

void Session::note_decline(Row &row, Reason why) {
    const std::lock_guard<std::mutex> held(lock_);
    add_to(row.served, -1);
    if (&row != overflow_) row.miss = {why};
}

std::size_t Session::copy_rows(char *into, std::size_t room) {
    const std::lock_guard<std::mutex> held(lock_);
    return counters_.copy(into, room);
}

}  // namespace explorer_runtime
