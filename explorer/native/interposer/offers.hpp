// Which algos cuBLASLt's heuristic has offered the program, and for which problems.
//
// A program states what it forbids when it asks the heuristic, and a call shows only the algo that came of that. And a
// program that wants the same bits at every batch size keeps one algo for all of them.
#pragma once

#include "hash.hpp"

#include <mutex>
#include <unordered_map>
#include <unordered_set>

namespace explorer_runtime {

// Problems and algos are given as digests.
class Offers {
  public:
    // A call cannot show which of several questions it follows, so a ban lasts, whatever is asked later.
    void note(std::uint64_t problem, std::uint64_t algo, Word forbidden) {
        const std::lock_guard<std::mutex> held(lock_);
        const std::uint64_t key = mixed(problem, algo);
        if (forbidden_.size() < max_offers || forbidden_.count(key) > 0) forbidden_[key] |= forbidden;
    }

    // The traits that a call with this algo forbids. Once the program has used an algo where it was not offered, the
    // calls for which it was offered keep it too, since their bits are to agree.
    Word forbidden_with(std::uint64_t problem, std::uint64_t algo) {
        const std::lock_guard<std::mutex> held(lock_);
        const auto found = forbidden_.find(mixed(problem, algo));
        if (found != forbidden_.end()) return found->second | (kept_.count(algo) > 0 ? replaces_algo : Word{0});
        if (kept_.size() < max_offers) kept_.insert(algo);
        return replaces_algo;
    }

  private:
    static constexpr std::size_t max_offers = 1 << 20;  // a later one counts as never made, so its call is not served

    std::mutex lock_;
    std::unordered_map<std::uint64_t, Word> forbidden_;
    std::unordered_set<std::uint64_t> kept_;
};

inline Offers &offers() {
    static auto *const all = new Offers;  // never destroyed: a thread may multiply while the process exits
    return *all;
}

}  // namespace explorer_runtime
