#include "tally.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>
#include <cstdlib>

namespace explorer_runtime {

Tally::Tally(const char *folder) {
    if (folder == nullptr) return;
    std::string path = std::string(folder) + "/tally_" + std::to_string(getpid()) + "_XXXXXX";
    const int file = mkostemp(path.data(), O_CLOEXEC);
    if (file < 0) return;
    Row *first = map_chunk(file);
    close(file);
    if (first == nullptr) {
        unlink(path.c_str());
        return;
    }
    chunks_.push_back(first);
    path_ = path;
}

Tally::~Tally() {
    for (Row *chunk : chunks_) munmap(chunk, rows_a_chunk * sizeof(Row));
}

Row *Tally::map_next_chunk() {
    if (!is_in_a_file()) return map_chunk(-1);
    const int file = open(path_.c_str(), O_RDWR | O_CLOEXEC);
    if (file < 0) return nullptr;
    Row *chunk = map_chunk(file);
    close(file);
    return chunk;
}

// The space is claimed first, since a full disk or a limit on a file's size would else end the program with a signal.
Row *Tally::map_chunk(int file) {
    constexpr std::size_t bytes = rows_a_chunk * sizeof(Row);
    const std::size_t first = file >= 0 ? chunks_.size() * bytes : 0;
    rlimit limit{};
    if (file >= 0 && (getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur < first + bytes ||
                      posix_fallocate(file, static_cast<off_t>(first), bytes) != 0))
        return nullptr;
    const int sharing = file >= 0 ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS;
    void *chunk = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, sharing, file, static_cast<off_t>(first));
    return chunk != MAP_FAILED ? static_cast<Row *>(chunk) : nullptr;
}

Row *Tally::add() {
    if (used_ == most_rows) return nullptr;
    if (used_ == chunks_.size() * rows_a_chunk) {
        Row *chunk = map_next_chunk();
        if (chunk == nullptr) return nullptr;
        chunks_.push_back(chunk);
    }
    return chunks_.back() + used_++ % rows_a_chunk;
}

void Tally::append(const std::string &text) {
    for (std::size_t at = 0; at < text.size(); at += sizeof Row::sites) {
        Row *row = add();
        if (row == nullptr) return;
        std::memcpy(row->sites.data(), text.data() + at, std::min(sizeof Row::sites, text.size() - at));
    }
}

std::size_t Tally::copy(char *into, std::size_t room) const {
    for (std::size_t at = 0; at < std::min(used_, room / sizeof(Row)); ++at) {
        const Row &row = chunks_[at / rows_a_chunk][at % rows_a_chunk];
        const Word calls = count_in(row.calls), served = count_in(row.served);
        const Row whole{row.query,  row.alpha, row.beta, row.is_foreign, row.pick, row.got,
                        row.wanted, row.algo,  calls,    served,         row.why,  row.sites};
        std::memcpy(into + at * sizeof(Row), &whole, sizeof whole);
    }
    return used_ * sizeof(Row);
}

}  // namespace explorer_runtime
