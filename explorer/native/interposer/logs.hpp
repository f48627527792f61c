// `explorer record` turns the libraries' logs on, for a program that is linked statically. Where calls are counted here
// the logs are turned off again, but for the first of each distinct call, whose line names its algo.
#pragma once

namespace explorer_runtime {

// Turns cuBLASLt's log off, and cuBLAS's too if asked, where the calls are counted.
void quiet_logs(int major, bool classic_too) noexcept;

class LoggedCall {
  public:
    explicit LoggedCall(int major);
    ~LoggedCall();
    LoggedCall(const LoggedCall &) = delete;
    LoggedCall &operator=(const LoggedCall &) = delete;

  private:
    int major_;
};

}  // namespace explorer_runtime
