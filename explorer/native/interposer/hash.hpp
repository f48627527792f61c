// A hash of words that takes them two at a time, as one vector instruction does.
#pragma once

#include "../runtime/call.hpp"

namespace explorer_runtime {

using WordPair = std::uint64_t __attribute__((vector_size(2 * sizeof(Word))));

inline WordPair pair_at(const void *words, std::size_t first) {
    return read_as<WordPair>(static_cast<const Word *>(words) + first);
}

class Hash {
  public:
    void add(WordPair words) { sums_ += (sums_ << 11U) + words; }

    [[nodiscard]] std::size_t value() const {
        constexpr std::uint64_t odd = 0x9e3779b97f4a7c15;
        const auto mix = [](std::uint64_t x) { return (x ^ (x >> 32U)) * odd; };
        return mix(mix(sums_[0]) + sums_[1]) >> 32U;
    }

  private:
    WordPair sums_{};
};

template <typename Words> std::size_t hash_of(const Words &words) {
    static_assert(sizeof words % sizeof(WordPair) == 0);
    Hash hash;
    for (std::size_t first = 0; first < sizeof words / sizeof(Word); first += 2) hash.add(pair_at(&words, first));
    return hash.value();
}

}  // namespace explorer_runtime
