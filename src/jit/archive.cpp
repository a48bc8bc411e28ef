#include "jit/archive.h"

#include <limits>

#include "support/fail.h"

namespace attnjit::detail {

constexpr std::size_t digest_bytes = 32;

ArchiveWriter& ArchiveWriter::number(std::size_t value) {
  if (value > std::numeric_limits<std::uint32_t>::max()) refuse("{} does not fit in an archive's 32 bits", value);
  for (int shift = 0; shift < 32; shift += 8) bytes_ += static_cast<char>(value >> shift);
  return *this;
}

ArchiveWriter& ArchiveWriter::text(std::string_view value) {
  number(value.size());
  bytes_ += value;
  return *this;
}

ArchiveReader ArchiveReader::unseal(std::string_view bytes, std::string_view magic, std::string_view what) {
  ArchiveReader reader(bytes, what);
  if (bytes.size() < magic.size() + digest_bytes) reader.damaged(formatted("it has only {} bytes", bytes.size()));
  if (!bytes.starts_with(magic)) reader.damaged("it does not start as such a file does");
  const std::string_view covered = bytes.substr(0, bytes.size() - digest_bytes);
  if (digest(covered) != bytes.substr(covered.size()))
    reader.damaged("its checksum is wrong, so it was cut or changed");
  reader.rest_ = covered.substr(magic.size());
  return reader;
}

std::uint32_t ArchiveReader::number() {
  const std::string_view bytes = take(4);
  std::uint32_t value = 0;
  for (int i = 0; i < 4; ++i) value |= std::uint32_t{static_cast<unsigned char>(bytes[i])} << (8 * i);
  return value;
}

std::string_view ArchiveReader::text() { return take(number()); }

void ArchiveReader::finish() const {
  if (!rest_.empty()) damaged(formatted("{} bytes follow its last field", rest_.size()));
}

void ArchiveReader::damaged(std::string_view reason) const { refuse("{} is damaged: {}", what_, reason); }

std::string_view ArchiveReader::take(std::size_t bytes) {
  if (bytes > rest_.size()) damaged("a field runs past its end");
  const std::string_view taken = rest_.substr(0, bytes);
  rest_.remove_prefix(bytes);
  return taken;
}

}  // namespace attnjit::detail
