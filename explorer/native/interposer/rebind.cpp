// A file calls another's functions through a table of addresses, which the dynamic linker fills. Here some are
// replaced.

#include "cublas.hpp"

#include "../library/linker.hpp"

#include <sys/mman.h>
#include <unistd.h>
#include <map>

namespace explorer_runtime {
namespace {

#ifdef __x86_64__
constexpr std::array<unsigned, 2> table_entries{R_X86_64_JUMP_SLOT, R_X86_64_GLOB_DAT};
#else
constexpr std::array<unsigned, 2> table_entries{R_AARCH64_JUMP_SLOT, R_AARCH64_GLOB_DAT};
#endif

class LoadedFile {
  public:
    explicit LoadedFile(const dl_phdr_info &file) : base_(file.dlpi_addr) {
        for (int i = 0; i < file.dlpi_phnum; ++i) {
            const Elf64_Phdr &segment = file.dlpi_phdr[i];
            const std::uintptr_t first = base_ + segment.p_vaddr;
            if (segment.p_type == PT_GNU_RELRO) read_only_ = {page_of(first), page_of(first + segment.p_memsz)};
            if (segment.p_type != PT_DYNAMIC) continue;
            for (const auto *each = reinterpret_cast<const Elf64_Dyn *>(first); each->d_tag != DT_NULL; ++each)
                tags_.emplace(each->d_tag, each->d_un.d_val);
        }
    }

    [[nodiscard]] int rebind() const {
        const int major = cublas_major();
        return major == 0 ? 0 : rebind(DT_JMPREL, DT_PLTRELSZ, major) + rebind(DT_RELA, DT_RELASZ, major);
    }

  private:
    static std::uintptr_t page_of(std::uintptr_t place) {
        return place - place % static_cast<std::uintptr_t>(sysconf(_SC_PAGESIZE));
    }

    [[nodiscard]] std::uintptr_t value(Elf64_Sxword tag) const {
        const auto found = tags_.find(tag);
        return found != tags_.end() ? found->second : 0;
    }

    // The linker has added the base to these, unless their section is read-only.
    template <typename T> [[nodiscard]] const T *table(Elf64_Sxword tag) const {
        return reinterpret_cast<const T *>(value(tag) + (value(tag) < base_ ? base_ : 0));
    }

    [[nodiscard]] int cublas_major() const {
        for (const auto &[tag, offset] : tags_)
            for (const int major : majors)
                if (tag == DT_NEEDED) {
                    const std::string needed = table<char>(DT_STRTAB) + offset, ending = ".so." + std::to_string(major);
                    if (needed.rfind("libcublas", 0) == 0 && needed.find(ending) != std::string::npos) return major;
                }
        return 0;
    }

    [[nodiscard]] int rebind(Elf64_Sxword entries, Elf64_Sxword bytes, int major) const {
        int count = 0;
        for (std::size_t i = 0; i < value(bytes) / sizeof(Elf64_Rela); ++i) {
            const Elf64_Rela &entry = table<Elf64_Rela>(entries)[i];
            const auto type = static_cast<unsigned>(ELF64_R_TYPE(entry.r_info));
            if (type != table_entries[0] && type != table_entries[1]) continue;
            const char *name = table<char>(DT_STRTAB) + table<Elf64_Sym>(DT_SYMTAB)[ELF64_R_SYM(entry.r_info)].st_name;
            void *hook = std::strncmp(name, "cublas", 6) == 0 ? find_hook(name, major) : nullptr;
            if (hook != nullptr && find_original(name, major) != nullptr && replace(base_ + entry.r_offset, hook))
                ++count;
        }
        return count;
    }

    [[nodiscard]] bool replace(std::uintptr_t slot, void *function) const {
        const bool is_protected = read_only_.first <= slot && slot < read_only_.second;
        auto *page = reinterpret_cast<void *>(page_of(slot));
        if (is_protected && mprotect(page, 1, PROT_READ | PROT_WRITE) != 0) return false;
        __atomic_store_n(reinterpret_cast<void **>(slot), function, __ATOMIC_RELEASE);
        if (is_protected) mprotect(page, 1, PROT_READ);
        return true;
    }

    std::uintptr_t base_;
    std::pair<std::uintptr_t, std::uintptr_t> read_only_{};
    std::multimap<Elf64_Sxword, std::uintptr_t> tags_;
};

}  // namespace

int rebind(const std::string &file_prefix) {
    std::vector<LoadedFile> found;
    each_loaded_file([&](const dl_phdr_info &file) {
        if (base_name(file.dlpi_name).rfind(file_prefix, 0) == 0) found.emplace_back(file);
    });
    int count = 0;
    for (const LoadedFile &file : found) count += file.rebind();
    return count;
}

}  // namespace explorer_runtime
