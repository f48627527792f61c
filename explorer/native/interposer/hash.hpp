// Hashes of words: a strong digest, and a quick hash that takes them two at a time, as one vector instruction does.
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

// Each step mixes all bits, so two different lists of words share a digest about once in 2^64.
constexpr std::uint64_t mixed(std::uint64_t digest, std::uint64_t word) {
    std::uint64_t x = digest + word + 0x9e3779b97f4a7c15;
    x = (x ^ x >> 30U) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27U) * 0x94d049bb133111eb;
    return x ^ x >> 31U;
}

template <typename Sizes> constexpr Word digest_of_members(const Sizes &members) {
    std::uint64_t x = 0;
    for (const Word n : members) x = mixed(x, static_cast<std::uint64_t>(n));
    return static_cast<Word>(x >> 1U | 1U);
}

template <typename Words> std::uint64_t digest_of(const Words &words) {
    static_assert(std::has_unique_object_representations_v<Words> && sizeof words % sizeof(Word) == 0);
    std::uint64_t digest = 0;
    for (std::size_t i = 0; i < sizeof words / sizeof(Word); ++i)
        digest = mixed(digest, read_as<std::uint64_t>(&words, i));
    return digest;
}

template <typename Words> std::size_t hash_of(const Words &words) {
    static_assert(sizeof words % sizeof(WordPair) == 0);
    Hash hash;
    for (std::size_t first = 0; first < sizeof words / sizeof(Word); first += 2) hash.add(pair_at(&words, first));
    return hash.value();
}

}  // namespace explorer_runtime
