#include "tally.hpp"

#include <sys/mman.h>

namespace explorer_runtime {

Tally::~Tally() {
    for (Row *chunk : chunks_) munmap(chunk, rows_a_chunk * sizeof(Row));
}

Row *Tally::add() {
    if (used_ == most_rows) return nullptr;
    if (used_ == chunks_.size() * rows_a_chunk) {
        void *chunk =
            mmap(nullptr, rows_a_chunk * sizeof(Row), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (chunk == MAP_FAILED) return nullptr;
        chunks_.push_back(static_cast<Row *>(chunk));
    }
    return chunks_.back() + used_++ % rows_a_chunk;
}

std::size_t Tally::copy(char *into, std::size_t room) const {
    for (std::size_t at = 0; at < std::min(used_, room / sizeof(Row)); ++at)
        std::memcpy(into + at * sizeof(Row), chunks_[at / rows_a_chunk] + at % rows_a_chunk, sizeof(Row));
    return used_ * sizeof(Row);
}

}  // namespace explorer_runtime
