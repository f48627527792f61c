// A plan's picks as data: each is a guard and steps. native/encoding.py writes the words that are read here.
#pragma once

#include "call.hpp"

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

namespace explorer_runtime {

inline constexpr Word encoding_version = 5;
inline constexpr std::size_t max_arguments = 24;

enum Slot : Word { slot_a, slot_b, slot_c, slot_d, slot_bias, slot_scratch, slot_count };

struct Place {
    Word slot, offset;  // in bytes
};

struct Count {
    Word of, per, times;

    [[nodiscard]] Word value() const { return times * ((of + per - 1) / per); }
};

struct Argument {
    enum Kind : Word { pointer, integer, scalars, kind_count };
    Word kind;
    Place place;
    Count number;
};

// A cuBLASLt call.
struct MatmulStep {
    Shape shape;
    Word by_heuristic;
    std::array<Word, 10> algo;  // in the order of cublasLtMatmulAlgoConfigAttributes_t, and then its scheduling mode
    Word alignment, workspace_limit;
    Word scaled;  // by the call's alpha and beta; else by 1 and 0
    Place a, b, c, d, bias;
};

// A launch of a generated kernel.
struct LaunchStep {
    Word kernel;
    std::array<Count, 3> grid;
    Word threads, shared_bytes;
    Word allows_pdl;  // the kernel begins by waiting for the previous step
};

struct Step {
    bool is_launch = false;
    MatmulStep matmul{};
    LaunchStep launch{};
    std::vector<Argument> arguments;

    [[nodiscard]] bool launch_uses(Slot slot) const {
        return std::any_of(arguments.begin(), arguments.end(),
                           [&](const Argument &x) { return x.kind == Argument::pointer && x.place.slot == slot; });
    }

    [[nodiscard]] bool writes_d() const { return is_launch ? launch_uses(slot_d) : matmul.d.slot == slot_d; }

    // A kernel that is not given beta, such as a copy, reads C whatever beta's value.
    [[nodiscard]] bool always_reads_c() const {
        const auto is_scalars = [](const Argument &x) { return x.kind == Argument::scalars; };
        return launch_uses(slot_c) && std::none_of(arguments.begin(), arguments.end(), is_scalars);
    }
};

enum Axis : Word {
    along_batch,
    along_n,
    along_m,
    along_k,
    along_lda,
    along_ldb,
    along_ldc,
    along_stride_a,
    along_stride_b,
    along_stride_c,
    axis_count
};
inline constexpr Word any_size = 0;

// Every `step`-th size from the first to the last.
struct Sizes {
    Word axis, first, last, step;

    [[nodiscard]] Word of(const Shape &shape) const {
        constexpr std::array fields{&Shape::batch, &Shape::n,   &Shape::m,        &Shape::k,        &Shape::lda,
                                    &Shape::ldb,   &Shape::ldd, &Shape::stride_a, &Shape::stride_b, &Shape::stride_d};
        return shape.*fields[static_cast<std::size_t>(axis)];
    }
    [[nodiscard]] Word nearest(Word size) const {
        return first + (std::clamp(size, first, last) - first) / step * step;
    }
};

struct Guard {
    Query tuned;  // its alignment is the least that the steps need
    Sizes sizes;
    Word traits;
};

// A per-size increment: one word of a serialized pick grows by so much from each of its sizes to the next.
// That step itself grows by `bend` each time.
struct Increment {
    Word word, by, bend;
};

// Without steps, it says that tuning kept the default call.
struct Pick {
    Guard guard{};
    Word scratch = 0;
    std::vector<Step> steps;
    // Of a range: the words that all the above were read from, and how they change along it.
    std::vector<Word> words;
    std::vector<Increment> increments;

    // Turns the first so many of its words into those at another of its sizes.
    void move_to(Word size, Word *some, std::size_t count) const {
        const Word moves = (size - guard.sizes.of(guard.tuned.shape)) / guard.sizes.step;
        for (const Increment &increment : increments)
            if (static_cast<std::size_t>(increment.word) < count)
                some[increment.word] += moves * increment.by + moves * (moves - 1) / 2 * increment.bend;
    }

    // Its m, n and k, which are its first three words, with `any_size` for each that varies.
    [[nodiscard]] std::array<Word, 3> fixed_sizes() const {
        const Shape &shape = guard.tuned.shape;
        std::array<Word, 3> sizes{shape.m, shape.n, shape.k};
        for (const Increment &increment : increments)
            if (static_cast<std::size_t>(increment.word) < sizes.size())
                sizes[static_cast<std::size_t>(increment.word)] = any_size;
        return sizes;
    }

    // At that of its sizes which is nearest to the call's.
    [[nodiscard]] Guard guard_for(const Shape &call) const {
        if (increments.empty()) return guard;
        auto own = read_as<std::array<Word, sizeof guard / sizeof(Word)>>(&guard);
        move_to(guard.sizes.nearest(guard.sizes.of(call)), own.data(), own.size());
        return read_as<Guard>(own.data());
    }
};

struct Kernel {
    std::string name;
    std::string image;  // empty where the kernel is compiled into the program
};

struct Machine {
    std::string gpu;  // empty for a plan that is being tuned
    Word sm_count = 0;
    std::string cublaslt_version;
    Word mps = 0;
    std::string variables;
};

struct Plan {
    Machine tuned_on;
    bool is_being_measured = false;  // by explorer's worker, whose graphs must all get their scratch
    std::vector<Kernel> kernels;
    std::vector<Pick> picks;
    // Three orders of the picks: by m, n and k, by n, k and m, and by k, m and n.
    using Index = std::multimap<std::array<Word, 3>, const Pick *>;
    std::array<Index, 3> by_size;

    static std::array<Word, 3> key(std::array<Word, 3> sizes, std::size_t order) {
        return {sizes[order], sizes[(order + 1) % 3], sizes[(order + 2) % 3]};
    }

    // The keys under which a pick for this call may lie.
    static std::array<std::array<Word, 3>, 8> keys_for(const Shape &call) {
        std::array<std::array<Word, 3>, 8> keys{};
        for (std::size_t any = 0; any < keys.size(); ++any)
            keys[any] = {(any & 1U) != 0 ? any_size : call.m, (any & 2U) != 0 ? any_size : call.n,
                         (any & 4U) != 0 ? any_size : call.k};
        return keys;
    }

    [[nodiscard]] Word number_of(const Pick &pick) const { return &pick - picks.data(); }
};

// Past the end it gives zeros, and is no longer whole.
class Decoder {
  public:
    Decoder(const void *data, std::size_t bytes) : at_(static_cast<const char *>(data)), left_(bytes) {}

    template <typename T = Word> T next() {
        static_assert(std::is_trivially_copyable_v<T>);
        T value{};
        if (const char *from = take(sizeof value)) std::memcpy(&value, from, sizeof value);
        return value;
    }

    std::size_t length() {
        const auto count = static_cast<std::size_t>(next());
        return require(count <= left_) ? count : 0;
    }

    template <typename T> std::vector<T> list() {
        std::vector<T> values(length());
        for (T &value : values) value = next<T>();
        return values;
    }

    std::string text() {
        const std::size_t bytes = length();
        const char *from = take((bytes + sizeof(Word) - 1) / sizeof(Word) * sizeof(Word));
        return from != nullptr ? std::string(from, bytes) : std::string();
    }

    bool require(bool holds) { return whole_ = whole_ && holds; }
    [[nodiscard]] bool is_finished() const { return whole_ && left_ == 0; }

  private:
    const char *take(std::size_t bytes) {
        if (!require(bytes <= left_)) return nullptr;
        left_ -= bytes;
        at_ += bytes;
        return at_ - bytes;
    }

    const char *at_;
    std::size_t left_;
    bool whole_ = true;
};

inline Step decode_step(Decoder &words, std::size_t kernels) {
    const auto require_place = [&](const Place &place) { words.require(0 <= place.slot && place.slot < slot_count); };
    Step step;
    step.is_launch = words.next() != 0;
    if (!step.is_launch) {
        const MatmulStep &x = step.matmul = words.next<MatmulStep>();
        for (const Place &place : {x.a, x.b, x.c, x.d, x.bias}) require_place(place);
        return step;
    }
    step.launch = words.next<LaunchStep>();
    step.arguments.resize(words.length());
    words.require(static_cast<std::size_t>(step.launch.kernel) < kernels && step.arguments.size() <= max_arguments);
    for (const Count &count : step.launch.grid) words.require(count.per > 0);
    for (Argument &argument : step.arguments) {
        argument = words.next<Argument>();
        require_place(argument.place);
        words.require(0 <= argument.kind && argument.kind < Argument::kind_count && argument.number.per > 0);
    }
    return step;
}

inline std::optional<Pick> decode_pick(const std::vector<Word> &given, std::size_t kernels) {
    Decoder words(given.data(), given.size() * sizeof(Word));
    Pick pick;
    const Sizes sizes = (pick.guard = words.next<Guard>()).sizes;
    words.require(0 < sizes.first && sizes.first <= sizes.last && sizes.step > 0 && 0 <= sizes.axis &&
                  sizes.axis < axis_count);
    pick.scratch = words.next();
    pick.steps.resize(words.length());
    for (Step &step : pick.steps) step = decode_step(words, kernels);
    return words.is_finished() ? std::optional(std::move(pick)) : std::nullopt;
}

// The steps of a range's pick for one call that it admits.
inline std::optional<Pick> sized_for(const Plan &plan, const Pick &pick, const Shape &call) {
    if (pick.increments.empty()) return pick;
    std::vector<Word> words = pick.words;
    pick.move_to(pick.guard.sizes.of(call), words.data(), words.size());
    return decode_pick(words, plan.kernels.size());
}

// Null unless the words are a whole plan of this release.
inline std::shared_ptr<const Plan> decode(const void *data, std::size_t bytes) {
    Decoder words(data, bytes);
    if (words.next() != encoding_version) return nullptr;
    auto plan = std::make_shared<Plan>();
    plan->tuned_on = {words.text(), words.next(), words.text(), words.next(), words.text()};
    plan->is_being_measured = words.next() != 0;
    plan->kernels.resize(words.length());
    for (Kernel &kernel : plan->kernels) kernel = {words.text(), words.text()};
    plan->picks.resize(words.length());
    for (Pick &pick : plan->picks) {
        std::vector<Word> own = words.list<Word>();
        std::optional<Pick> read = decode_pick(own, plan->kernels.size());
        if (!read) return nullptr;
        pick = std::move(*read);
        pick.increments = words.list<Increment>();
        if (!pick.increments.empty()) pick.words = std::move(own);
        for (std::size_t order = 0; order < plan->by_size.size(); ++order)
            plan->by_size[order].emplace(Plan::key(pick.fixed_sizes(), order), &pick);
    }
    return words.is_finished() ? plan : nullptr;
}

}  // namespace explorer_runtime
