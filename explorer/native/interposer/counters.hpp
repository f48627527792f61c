// Counts of the calls that a session has met, a row for each distinct one. native/counters.py reads the same rows.
#pragma once

#include "../runtime/call.hpp"

#include <string>
#include <vector>

namespace explorer_runtime {

// What an Observer has seen of one row's calls. Times of day are in ns of CLOCK_MONOTONIC, and 0 if unknown.
struct Observed {
    Word captured;           // the calls that went into a graph
    Word first_ns, last_ns;  // when the host made them. A process's first row lasts until its last long GEMM has ended
    Word loading_ns, exit_ns;  // in that row: how long the plan took to load before it, and when the exit began
    Word checked, wrong;  // calls that were compared with the default's, and their outputs beyond the rounding bound
    double difference;    // the largest between the two, over the largest output
    std::array<double, 12> default_us, pick_us;  // 0 where there is no sample yet
};

struct Row {
    Query query;
    double alpha, beta;  // of its first call; NaN where they lie on the device
    Word is_unsupported;
    Word pick;  // its number in the plan, or -1
    Miss miss;
    Word algo;  // a digest of the one that its first call brought, or 0
    Word calls, served;
    Observed observed;
    std::array<std::array<char, 178>, 4> sites;
};
static_assert(sizeof(Row) == 1280);

// Threads count without a lock. Gives the new count.
inline Word add_to(Word &count, Word more) { return __atomic_add_fetch(&count, more, __ATOMIC_RELAXED); }
inline Word count_in(const Word &count) { return __atomic_load_n(&count, __ATOMIC_RELAXED); }

// The rows lie in chunks of memory. For a command that counts, each chunk is a file that is mapped, handed to the
// command and closed. So the counts outlast the process however it ends, and the removal of the file too. And no
// descriptor stays open, which the program might close and then get again for a file of its own.
class Counters {
  public:
    // Chunks are made in `folder` if possible, where they outlast the command too, and else in memory.
    Counters(bool is_collected, const char *folder) : is_collected_(is_collected), folder_(folder) {}
    ~Counters();
    Counters(const Counters &) = delete;
    Counters &operator=(const Counters &) = delete;

    // A row of zeros that stays where it is, or null. `text` follows it, in the sites of rows that count no call.
    Row *add(const std::string &text = {});
    // Why `add` gave null.
    [[nodiscard]] const Miss &why_full() const { return why_full_; }
    std::size_t copy(char *into, std::size_t room) const;

  private:
    static constexpr std::size_t min_chunk_rows = 64, max_chunk_rows = 8192, max_rows = 1 << 17;

    struct Chunk {
        Row *rows;
        std::size_t room, used;
    };

    Row *map_chunk(std::size_t bytes);
    Row *share_chunk(int file, const std::string &name, std::size_t bytes);

    bool is_collected_;
    const char *folder_;
    std::vector<Chunk> chunks_;
    std::size_t used_ = 0;
    Miss why_full_;
};

}  // namespace explorer_runtime
