#include "logs.hpp"

#include "active.hpp"
#include "preload.hpp"

namespace explorer_runtime {
namespace {

Original<int(int, int, int, const char *)> configure_log("cublasLoggerConfigure");
Original<int(int)> set_lt_log_mask("cublasLtLoggerSetMask");

}  // namespace

void quiet_logs(int major, bool classic_too) noexcept try {
    const Session *session = has_forked() ? nullptr : preloaded_session();
    if (session == nullptr || !session->quiets_logs()) return;
    if (classic_too) configure_log(major, 0, 0, 0, nullptr);
    set_lt_log_mask(major, 0);
} catch (const std::exception &) {  // NOLINT(bugprone-empty-catch): the logs then stay on
}

LoggedCall::LoggedCall(int major) : major_(major) {
    constexpr int trace = 2;
    set_lt_log_mask(major_, trace);
}

LoggedCall::~LoggedCall() { set_lt_log_mask(major_, 0); }

}  // namespace explorer_runtime
