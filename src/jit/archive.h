// The container of cache entries and bundles: a magic word, a payload of numbers and strings, and a checksum of both.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "support/digest.h"

namespace attnjit::detail {

class ArchiveWriter {
 public:
  explicit ArchiveWriter(std::string_view magic = {}) : bytes_(magic) {}

  /// Four bytes, low first.
  ArchiveWriter& number(std::size_t value);
  /// The length as a number, then the bytes.
  ArchiveWriter& text(std::string_view value);

  const std::string& unsealed() const { return bytes_; }
  std::string sealed() const { return bytes_ + digest(bytes_); }

 private:
  std::string bytes_;
};

/// Every method throws `invalid_argument` if the bytes are not as a writer left them.
class ArchiveReader {
 public:
  ArchiveReader(std::string_view unsealed, std::string_view what) : rest_(unsealed), what_(what) {}
  /// Verifies the magic word and the checksum.
  static ArchiveReader unseal(std::string_view bytes, std::string_view magic, std::string_view what);

  std::uint32_t number();
  std::string_view text();
  void finish() const;
  [[noreturn]] void damaged(std::string_view reason) const;

 private:
  std::string_view take(std::size_t bytes);

  std::string_view rest_;
  std::string_view what_;
};

}  // namespace attnjit::detail
