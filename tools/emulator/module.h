#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "emulator/host/instructions.h"

namespace attnjit::emulator {

/// A kernel that the host compiler built, loaded from memory. Its builtins are globals: it runs one launch at a time.
class Module {
 public:
  Module(const std::string& name, const std::string& code);

  /// Whether the pointer is into the kernel's own constant tables.
  bool contains(const void* pointer) const;

  void (*entry)(const void* params) = nullptr;
  std::size_t params_bytes = 0;
  emulated::Running* running = nullptr;

 private:
  std::shared_ptr<void> library_;
};

}  // namespace attnjit::emulator
