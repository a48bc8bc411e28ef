#pragma once

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <functional>

namespace attnjit::test {

/// A forked process that succeeds if its body returns true. One that hangs is ended after two minutes.
class Child {
 public:
  explicit Child(const std::function<bool()>& body) : pid_(::fork()) {
    if (pid_ != 0) return;
    ::alarm(120);
    try {
      ::_exit(body() ? 0 : 1);
    } catch (...) {
      ::_exit(2);
    }
  }

  bool succeeds() const {
    int status = -1;
    return pid_ > 0 && ::waitpid(pid_, &status, 0) == pid_ && status == 0;
  }

  void kill() const {
    if (pid_ > 0 && ::kill(pid_, SIGKILL) == 0) ::waitpid(pid_, nullptr, 0);
  }

 private:
  pid_t pid_;
};

}  // namespace attnjit::test
