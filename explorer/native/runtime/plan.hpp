// A plan's picks as data: each is a guard and steps. native/encoding.py writes the words that are read here.
#pragma once

#include "call.hpp"

#include <map>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

namespace explorer_runtime {

inline constexpr Word encoding_version = 1;
inline constexpr std::size_t most_arguments = 16;

enum Slot : Word { slot_a, slot_b, slot_c, slot_d, slot_bias, slot_scratch, slot_count };

struct Place {
    Word slot, offset;  // in bytes
};

// fixed + ceil(the call's batch count / per), or just `fixed` where `per` is 0.
struct Count {
    Word fixed, per;

    [[nodiscard]] Word at(Word batch) const { return fixed + (per > 0 ? (batch + per - 1) / per : 0); }
};

struct Argument {
    enum Kind : Word { pointer, number, scalars, kind_count };
    Word kind;
    Place place;
    Count count;
};

// A cuBLASLt call.
struct MatmulStep {
    Shape shape;
    Word by_heuristic;
    std::array<Word, 9> algo;  // in the order of cublasLtMatmulAlgoConfigAttributes_t
    Word alignment, workspace_limit;
    Word scaled;  // by the call's alpha and beta; else by 1 and 0
    Place a, b, c, d, bias;
};

// A launch of a generated kernel.
struct LaunchStep {
    Word kernel;
    std::array<Count, 3> grid;
    Word threads, shared_bytes;
};

struct Step {
    bool is_launch = false;
    MatmulStep matmul{};
    LaunchStep launch{};
    std::vector<Argument> arguments;
};

struct Guard {
    Query tuned;  // its alignment is the least that the steps need
    Word batch_from, batch_to;
    Word traits;
};

// Without steps, it says that tuning kept the default call.
struct Pick {
    Guard guard{};
    Word scratch = 0;
    std::vector<Step> steps;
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
};

struct Plan {
    Machine tuned_on;
    std::vector<Kernel> kernels;
    std::vector<Pick> picks;
    std::multimap<std::array<Word, 3>, const Pick *> by_size;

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
    words.require(static_cast<std::size_t>(step.launch.kernel) < kernels && step.arguments.size() <= most_arguments);
    for (Argument &argument : step.arguments) {
        argument = words.next<Argument>();
        require_place(argument.place);
        words.require(0 <= argument.kind && argument.kind < Argument::kind_count);
    }
    return step;
}

// Null unless the words are a whole plan of this release.
inline std::shared_ptr<const Plan> decode(const void *data, std::size_t bytes) {
    Decoder words(data, bytes);
    if (words.next() != encoding_version) return nullptr;
    auto plan = std::make_shared<Plan>();
    plan->tuned_on = {words.text(), words.next(), words.text(), words.next()};
    plan->kernels.resize(words.length());
    for (Kernel &kernel : plan->kernels) kernel = {words.text(), words.text()};
    plan->picks.resize(words.length());
    for (Pick &pick : plan->picks) {
        pick.guard = words.next<Guard>();
        pick.scratch = words.next();
        pick.steps.resize(words.length());
        for (Step &step : pick.steps) step = decode_step(words, plan->kernels.size());
        const Shape &shape = pick.guard.tuned.shape;
        plan->by_size.emplace(std::array<Word, 3>{shape.m, shape.n, shape.k}, &pick);
    }
    return words.is_finished() ? plan : nullptr;
}

}  // namespace explorer_runtime
