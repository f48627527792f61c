#include "schema.hpp"

namespace explorer_runtime {

Schema::Schema(int major, Init init, Getter &get, Setter &set, std::size_t min_words) : major_(major), get_(get) {
    constexpr int widest_gap = 16;  // between two attributes' numbers
    if (init(major, fresh_.data(), sizeof fresh_) != success) return;
    for (int number = 0, last = 0; number < last + widest_gap; ++number) {
        Known each{number, 0, {}};
        if (get(major, fresh_.data(), number, nullptr, 0, &each.bytes) != success) continue;
        if (!read(fresh_.data(), each, each.usual)) return;
        known_.push_back(each);
        last = number;
    }
    words = count_words(min_words);
    kept_.fill(~Word{0});
    find_padding(init, set);
}

// The library does not tell the size, so words are changed from the end until an attribute changes with one.
std::size_t Schema::count_words(std::size_t least) const {
    std::size_t used = fresh_.size();
    for (; used > least; --used) {
        Room changed = fresh_;
        changed[used - 1] = ~changed[used - 1];
        if (!has_defaults(changed)) break;
    }
    return used <= max_words ? used : 0;
}

// Padding is what neither the making of a descriptor nor the setting of any attribute writes, and no attribute shows.
void Schema::find_padding(Init init, Setter &set) {
    Room zeros{}, ones{};
    ones.fill(~Word{0});
    for (Room *each : {&zeros, &ones}) {
        if (init(major_, each->data(), sizeof *each) != success) return;
        for (const Known &attribute : known_)
            if (set(major_, each->data(), attribute.number, attribute.usual.data(), attribute.bytes) != success) return;
        if (!has_defaults(*each)) return;
    }
    for (std::size_t place = 0; place < words; ++place) {
        std::array<std::uint8_t, sizeof(Word)> bits{};
        for (std::size_t i = 0; i < bits.size(); ++i)
            if (read_as<std::uint8_t>(&zeros[place], i) == 0 && read_as<std::uint8_t>(&ones[place], i) == 0xff)
                bits[i] = 0xff;
        kept_[place] = ~read_as<Word>(bits.data());
    }
}

std::optional<std::size_t> Schema::place_of(Attribute attribute) const {
    constexpr Word marker = 0x0102030405060708;
    for (std::size_t place = 0; place < words; ++place) {
        Room marked = fresh_;
        marked[place] = marker;
        Value value{};
        if (read(marked.data(), {static_cast<int>(attribute), sizeof marker, {}}, value) && value[0] == marker)
            return place;
    }
    return std::nullopt;
}

bool Schema::read(Handle descriptor, const Known &attribute, Value &value) const {
    std::size_t written = 0;
    return attribute.bytes <= sizeof value &&
           get_(major_, descriptor, attribute.number, value.data(), attribute.bytes, &written) == success;
}

bool Schema::has_defaults(Room descriptor) const {
    return read_all(descriptor.data(), [](int, Word) { return false; });
}

}  // namespace explorer_runtime
