// The session of a program that has this library preloaded. native/preload.py sets its variables.
#pragma once

#include "session.hpp"

namespace explorer_runtime {

// native/preload.py explains each.
namespace variable {
constexpr const char *plan = "EXPLORER_PLAN", *serve_without_workspace = "EXPLORER_SERVE_WITHOUT_WORKSPACE",
                     *collectors = "EXPLORER_COLLECTORS", *counters = "EXPLORER_COUNTERS", *sites = "EXPLORER_SITES",
                     *logs = "EXPLORER_LOGS", *quiet_logs = "EXPLORER_QUIET_LOGS", *observe = "EXPLORER_OBSERVE";
}

// Null if the environment asks for nothing.
Session *preloaded_session();

// Whether the path is one of those at which `explorer record` has the libraries write their logs.
bool is_recorded_log(const char *path);

// Tells the user why the plan is not used, once for all the processes of one `explorer run`.
void say_once(const std::string &text);

// Keeps the addresses of the explorer commands that this process runs under (native/collector.py), which may be null.
// Returns whether there are any.
bool set_collectors(const char *addresses);

// Sends `kind` and `text` to each, with a copy of the descriptor `file` unless that is -1. It never blocks.
void tell_collectors(const char *kind, const std::string &text, int file = -1);

}  // namespace explorer_runtime
