#include "counters.hpp"

#include "preload.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>
#include <cerrno>
#include <cstdlib>

namespace explorer_runtime {

Counters::~Counters() {
    for (const Chunk &chunk : chunks_) munmap(chunk.rows, chunk.room * sizeof(Row));
}

// The space is claimed first, since a full disk or a limit on a file's size would else end the program with a signal.
Row *Counters::share_chunk(int file, const std::string &name, std::size_t bytes) {
    rlimit limit{};
    int error = file < 0 ? errno : getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur < bytes ? EFBIG : 0;
    if (error == 0) error = posix_fallocate(file, 0, static_cast<off_t>(bytes));
    void *rows = error == 0 ? mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0) : MAP_FAILED;
    if (rows != MAP_FAILED) tell_collectors("counts", name, file);
    else why_full_ = {Reason::no_room_to_count, error != 0 ? error : errno};
    if (file >= 0) close(file);
    return rows != MAP_FAILED ? static_cast<Row *>(rows) : nullptr;
}

Row *Counters::map_chunk(std::size_t bytes) {
    if (!is_collected_) {
        void *rows = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        return rows != MAP_FAILED ? static_cast<Row *>(rows) : nullptr;
    }
    // A process's chunks are in the order of their names.
    const std::string name = "counters_" + std::to_string(getpid()) + "_" + std::to_string(1000 + chunks_.size()) + "_";
    if (folder_ != nullptr) {
        std::string path = folder_ + ("/" + name) + "XXXXXX";
        if (const int file = mkostemp(path.data(), O_CLOEXEC); file >= 0) {
            if (Row *rows = share_chunk(file, path.substr(path.rfind('/') + 1), bytes)) return rows;
            unlink(path.c_str());
        }
    }
    Row *rows = share_chunk(memfd_create(name.c_str(), MFD_CLOEXEC), name, bytes);
    if (rows == nullptr && chunks_.empty()) tell_collectors("lost", std::to_string(why_full_.got));
    return rows;
}

Row *Counters::add(const std::string &text) {
    constexpr std::size_t text_a_row = sizeof Row::sites;
    const std::size_t count = 1 + (text.size() + text_a_row - 1) / text_a_row;
    if (used_ + count > max_rows) why_full_ = {Reason::too_many_rows};
    if (why_full_.code != Reason::none) return nullptr;
    if (chunks_.empty() || chunks_.back().used + count > chunks_.back().room) {
        const std::size_t room = std::max(count, std::clamp(used_, min_chunk_rows, max_chunk_rows));
        Row *rows = map_chunk(room * sizeof(Row));
        if (rows == nullptr) return nullptr;
        why_full_ = {};
        chunks_.push_back({rows, room, 0});
    }
    Row *const first = chunks_.back().rows + chunks_.back().used;
    for (std::size_t i = 1; i < count; ++i)
        text.copy(reinterpret_cast<char *>(&first[i].sites), text_a_row, (i - 1) * text_a_row);
    chunks_.back().used += count;
    used_ += count;
    return first;
}

std::size_t Counters::copy(char *into, std::size_t room) const {
    std::size_t bytes = 0;
    for (const Chunk &chunk : chunks_)
        for (std::size_t at = 0; at < chunk.used && bytes + sizeof(Row) <= room; ++at, bytes += sizeof(Row)) {
            const Row &row = chunk.rows[at];
            const Word calls = count_in(row.calls), served = count_in(row.served);
            const Row whole{row.query, row.alpha, row.beta, row.is_unsupported, row.pick, row.miss,
                            row.algo,  calls,     served,   row.observed,       row.sites};
            std::memcpy(into + bytes, &whole, sizeof whole);
        }
    return used_ * sizeof(Row);
}

}  // namespace explorer_runtime
