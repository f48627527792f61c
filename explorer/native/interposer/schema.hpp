// What a kind of cuBLASLt's descriptors is like in the loaded release, as found by asking it.
#pragma once

#include "cublas.hpp"
#include "hash.hpp"

#include <optional>

namespace explorer_runtime {

// Descriptors are plain values: a program may hold them on its stack, and copy them.
class Schema {
  public:
    static constexpr std::size_t max_words = 40;
    using Getter = Original<int(Handle, int, void *, std::size_t, std::size_t *)>;
    using Setter = Original<int(Handle, int, const void *, std::size_t)>;
    using Init = int (*)(int major, void *at, std::size_t bytes);

    // `min_words` is its size in CUDA 12.
    Schema(int major, Init init, Getter &get, Setter &set, std::size_t min_words);

    std::size_t words = 0;  // 0 if this release cannot be read

    // One after the other, without their padding, which holds whatever lay in that memory before. So equal
    // descriptors give equal words.
    template <std::size_t Count> void copy(const std::array<Handle, Count> &descriptors, Word *into, Hash &hash) const {
        const std::size_t each = words;
        for (std::size_t next = 0; next < each; next += 2) {
            const std::size_t first = std::min(next, each - 2);  // the last of an odd count overlaps the one before
            const WordPair kept = pair_at(kept_.data(), first);
            for (std::size_t i = 0; i < Count; ++i) {
                const WordPair pair = pair_at(descriptors[i], first) & kept;
                std::memcpy(into + i * each + first, &pair, sizeof pair);
                hash.add(pair);
            }
        }
    }

    // A copy then has 0 in that word.
    void leave_out(std::size_t place) { kept_[place] = 0; }

    // Gives each attribute to `take(number, value)`, and tells whether all that it did not take have their defaults.
    template <typename Take> bool read_all(Handle descriptor, Take take) const {
        for (const Known &each : known_) {
            Value value{};
            if (!read(descriptor, each, value)) return false;
            const Word signed_value = each.bytes == sizeof(int) ? read_as<int>(value.data()) : value[0];
            if (!take(each.number, signed_value) && value != each.usual) return false;
        }
        return true;
    }

    // The word of a descriptor that holds this attribute as it is, if one does.
    [[nodiscard]] std::optional<std::size_t> place_of(Attribute attribute) const;

  private:
    using Value = std::array<Word, 4>;
    using Room = std::array<Word, 2 * max_words>;

    struct Known {
        int number;
        std::size_t bytes;
        Value usual;
    };

    bool read(Handle descriptor, const Known &attribute, Value &value) const;
    [[nodiscard]] bool has_defaults(Room descriptor) const;
    [[nodiscard]] std::size_t count_words(std::size_t least) const;
    void find_padding(Init init, Setter &set);

    std::array<Word, max_words> kept_{};  // the bits of each word that are no padding
    int major_;
    Getter &get_;
    Room fresh_{};
    std::vector<Known> known_;
};

}  // namespace explorer_runtime
