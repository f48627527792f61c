#include "preload.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <cerrno>
#include <cstdio>
#include <cstdlib>

namespace explorer_runtime {
namespace {

// Read when the library is loaded, since a program may change its environment or its folder. Never freed.
const char *plan_file = nullptr, *counters_folder = nullptr, *log_folder = nullptr;
std::string_view first_plan;
bool is_collected = false, wants_sites = false, quiets_logs = false, serves_without_workspace = false;
Observation observation = Observation::none;

// The file that standard error is; zeros if it is closed.
std::pair<dev_t, ino_t> error_stream() {
    struct stat file{};
    fstat(STDERR_FILENO, &file);
    return {file.st_dev, file.st_ino};
}
std::pair<dev_t, ino_t> first_error_stream;

const char *path_in(const char *variable) {
    const char *value = std::getenv(variable);
    if (value == nullptr || *value == 0) return nullptr;
    const char *whole = realpath(value, nullptr);
    return whole != nullptr ? whole : strdup(value);
}

// A plan is read at the first call. By then the process may have changed its user, or the file may be gone, so it is
// mapped now, which reads nothing.
std::string_view mapped(const char *path) {
    struct stat facts{};
    const int file = path != nullptr ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    if (file < 0) return {};
    const auto bytes = static_cast<std::size_t>(fstat(file, &facts) == 0 ? facts.st_size : 0);
    void *data = mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE, file, 0);
    close(file);
    return data != MAP_FAILED ? std::string_view(static_cast<char *>(data), bytes) : std::string_view();
}

__attribute__((constructor)) void read_environment() {
    const int error = errno;
    plan_file = path_in(variable::plan);
    counters_folder = path_in(variable::counters);
    log_folder = path_in(variable::logs);
    first_plan = mapped(plan_file);
    is_collected = set_collectors(std::getenv(variable::collectors));
    wants_sites = std::getenv(variable::sites) != nullptr;
    quiets_logs = std::getenv(variable::quiet_logs) != nullptr;
    serves_without_workspace = std::getenv(variable::serve_without_workspace) != nullptr;
    if (const char *level = std::getenv(variable::observe)) observation = static_cast<Observation>(*level - '0');
    first_error_stream = error_stream();
    errno = error;
}

// As zlib computes it.
std::uint32_t crc32(const char *data, std::size_t bytes) {
    std::array<std::uint32_t, 256> table{};
    for (std::uint32_t byte = 0; byte < table.size(); ++byte) {
        table[byte] = byte;
        for (int bit = 0; bit < 8; ++bit)
            table[byte] = (table[byte] >> 1U) ^ ((table[byte] & 1U) != 0 ? 0xedb88320U : 0);
    }
    std::uint32_t sum = ~0U;
    for (std::size_t at = 0; at < bytes; ++at)
        sum = table[(sum ^ static_cast<unsigned char>(data[at])) & 255U] ^ (sum >> 8U);
    return ~sum;
}

// The file is a serialized plan and then its checksum.
std::shared_ptr<Runtime> read_plan(const std::string &path) {
    const std::unique_ptr<std::FILE, int (*)(std::FILE *)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
    if (!file && first_plan.empty()) {
        say_once("cannot read " + path + " (" + std::strerror(errno) + "), so the default calls run");
        return nullptr;
    }
    constexpr std::size_t max_bytes = std::size_t{1} << 31;
    std::string data(file ? std::string_view() : first_plan);
    std::array<char, 4096> block{};
    while (file && data.size() < max_bytes && std::feof(file.get()) == 0 && std::ferror(file.get()) == 0)
        data.append(block.data(), std::fread(block.data(), 1, block.size(), file.get()));
    const std::size_t bytes = data.size() - std::min(data.size(), sizeof(Word));
    const bool is_whole = bytes > 0 && read_as<Word>(data.data() + bytes) == crc32(data.data(), bytes);
    if (auto plan = is_whole ? decode(data.data(), bytes) : nullptr) return std::make_shared<Runtime>(std::move(plan));
    say_once(path + " is damaged, or was not exported with this library, so the default calls run");
    return nullptr;
}

Session *open_session() {
    auto runtime = plan_file != nullptr ? read_plan(plan_file) : nullptr;
    if (!runtime && !is_collected) return nullptr;
    const Reason why_no_plan = plan_file != nullptr ? Reason::unreadable_plan : Reason::no_plan;
    return new Session(std::move(runtime), {is_collected, counters_folder, why_no_plan, true, wants_sites, quiets_logs,
                                            serves_without_workspace, is_collected ? observation : Observation::none});
}

}  // namespace

Session *preloaded_session() {
    static Session *const session = open_session();  // never destroyed: a thread may multiply while the process exits
    return session;
}

bool is_recorded_log(const char *path) {
    const std::size_t length = log_folder != nullptr ? std::strlen(log_folder) : 0;
    return length > 0 && std::strncmp(path, log_folder, length) == 0 && std::strncmp(path + length, "/cublas", 7) == 0;
}

void say_once(const std::string &text) {
    static std::atomic<bool> has_said{false};
    if (has_said.exchange(true)) return;
    tell_collectors("unusable", text);
    // A program that has closed standard error may have a file of its own under that number.
    if (error_stream() != first_error_stream) return;
    if (counters_folder != nullptr) {
        const int mark = open((std::string(counters_folder) + "/said").c_str(), O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        if (mark < 0 && errno == EEXIST) return;
        if (mark >= 0) close(mark);
    }
    std::string line = "explorer: " + text;
    std::replace_if(line.begin(), line.end(), [](unsigned char each) { return each < ' ' || each == 127; }, '?');
    std::fprintf(stderr, "%s\n", line.c_str());
}

}  // namespace explorer_runtime
