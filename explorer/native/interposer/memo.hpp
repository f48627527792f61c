// Values that are slow to make, by keys that are compared as bytes.
//
// Between two calls the library's own code has pushed ours out of the processor's caches, so each line of code or data
// that a call touches counts. The first entries therefore stay for ever, and are read in place without a lock. Later
// ones are dropped from time to time, since a program with ever new sizes must not grow without end.
#pragma once

#include <array>
#include <atomic>
#include <cstring>
#include <deque>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <vector>

namespace explorer_runtime {

struct MemoKey {
    const void *data;
    std::size_t bytes, hash;
};

template <typename Value> class Memo {
  public:
    explicit Memo(std::size_t most_passing) : most_passing_(most_passing) {}

    // `make` runs without the lock, so it may be slow, and several threads may run it for one key. `keep` then turns
    // the first one's result into the value, with the lock held. A value that does not stay is copied to `spare`.
    template <typename Make, typename Keep>
    const Value &of(const MemoKey &key, std::optional<Value> &spare, const Make &make, const Keep &keep) {
        const Entry *found = lasting(key);
        return found != nullptr ? found->value : find_or_add(key, spare, make, keep);
    }

  private:
    static constexpr std::size_t most_lasting = 4096;

    struct Entry {
        Entry(const MemoKey &key, Value made, const Entry *following = nullptr)
            : next(following),
              hash(key.hash),
              bytes(static_cast<const char *>(key.data), static_cast<const char *>(key.data) + key.bytes),
              value(std::move(made)) {}

        [[nodiscard]] bool has(const MemoKey &key) const {
            return hash == key.hash && bytes.size() == key.bytes && std::memcmp(bytes.data(), key.data, key.bytes) == 0;
        }

        const Entry *next;
        std::size_t hash;
        std::vector<char> bytes;
        Value value;
    };

    const Entry *lasting(const MemoKey &key) const {
        const Entry *each = heads_[key.hash % heads_.size()].load(std::memory_order_acquire);
        while (each != nullptr && !each->has(key)) each = each->next;
        return each;
    }

    const Value *locked_find(const MemoKey &key, std::optional<Value> &spare) const {
        if (const Entry *found = lasting(key)) return &found->value;
        const auto [first, last] = passing_.equal_range(key.hash);
        for (auto each = first; each != last; ++each)
            if (each->second.has(key)) return &spare.emplace(each->second.value);
        return nullptr;
    }

    template <typename Make, typename Keep>
    [[gnu::cold, gnu::noinline]] const Value &find_or_add(const MemoKey &key, std::optional<Value> &spare,
                                                          const Make &make, const Keep &keep) {
        std::unique_lock<std::mutex> held(lock_);
        if (const Value *found = locked_find(key, spare)) return *found;
        held.unlock();
        auto made = make();
        held.lock();
        if (const Value *found = locked_find(key, spare)) return *found;
        if (lasting_.size() < most_lasting) {
            std::atomic<const Entry *> &head = heads_[key.hash % heads_.size()];
            const Entry &added = lasting_.emplace_back(key, keep(made), head.load(std::memory_order_relaxed));
            head.store(&added, std::memory_order_release);
            return added.value;
        }
        if (passing_.size() >= most_passing_) passing_.clear();
        return spare.emplace(passing_.emplace(key.hash, Entry(key, keep(made)))->second.value);
    }

    std::array<std::atomic<const Entry *>, most_lasting> heads_{};
    std::size_t most_passing_;
    std::mutex lock_;
    std::deque<Entry> lasting_;
    std::unordered_multimap<std::size_t, Entry> passing_;
};

}  // namespace explorer_runtime
