// Counts of the calls that a session has met, a row for each distinct one. native/tally.py reads the same rows.
#pragma once

#include "../runtime/call.hpp"

#include <string>
#include <vector>

namespace explorer_runtime {

struct Row {
    Query query;
    double alpha, beta;  // of its first call; NaN where they lie on the device
    Word is_foreign;
    Word pick;         // its number in the plan, or -1
    Word got, wanted;  // where `why` is the name of a field
    Word algo;         // a digest of the one that its first call brought, or 0
    Word calls, served;
    std::array<char, 88> why;
    std::array<std::array<char, 160>, 4> sites;
};
static_assert(sizeof(Row) == 1024);

// Threads count without a lock. Gives the new count.
inline Word add_to(Word &count, Word more) { return __atomic_add_fetch(&count, more, __ATOMIC_RELAXED); }
inline Word count_in(const Word &count) { return __atomic_load_n(&count, __ATOMIC_RELAXED); }

template <std::size_t Size> void set_text(std::array<char, Size> &field, const char *text) {
    std::strncpy(field.data(), text, Size - 1);
}

class Tally {
  public:
    // With a folder the rows are a file's, so they outlast the process however it ends.
    explicit Tally(const char *folder);
    ~Tally();
    Tally(const Tally &) = delete;
    Tally &operator=(const Tally &) = delete;

    // A row of zeros that stays where it is; null if there is no room for another.
    Row *add();
    // After the last row, in the sites of further rows that count no call. It is cut where the room ends.
    void append(const std::string &text);
    std::size_t copy(char *into, std::size_t room) const;
    [[nodiscard]] bool is_in_a_file() const { return !path_.empty(); }

  private:
    static constexpr std::size_t rows_a_chunk = 64, most_rows = 1 << 16;

    Row *map_chunk(int file);
    Row *map_next_chunk();

    // The file is opened anew for each chunk. A descriptor that stayed open could be closed by the program, which would
    // then get its number for a file of its own.
    std::string path_;
    std::vector<Row *> chunks_;
    std::size_t used_ = 0;
};

}  // namespace explorer_runtime
