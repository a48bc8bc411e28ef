#include "support/text.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include "support/formatted.h"

namespace attnjit::detail {
namespace {

constexpr std::size_t longest_quote = 80;

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const std::size_t best = std::min({row[j] + 1, row[j - 1] + 1, diagonal + (letter == b[j - 1] ? 0 : 1)});
      diagonal = std::exchange(row[j], best);
    }
  }
  return row.back();
}

}  // namespace

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c += 'a' - 'A';
  }
  return lower;
}

std::string_view trim(std::string_view text) {
  const auto is_blank = [](char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; };
  while (!text.empty() && is_blank(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_blank(text.back())) text.remove_suffix(1);
  return text;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (std::size_t end = text.find(separator); end != std::string_view::npos; end = text.find(separator)) {
    parts.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  parts.push_back(text);
  return parts;
}

std::string quote(std::string_view text) {
  std::string shown = "\"";
  for (const char c : text.substr(0, longest_quote)) {
    shown += c >= ' ' && c <= '~' ? std::string(1, c) : formatted("\\x{:02x}", static_cast<unsigned char>(c));
  }
  return shown + (text.size() > longest_quote ? "...\"" : "\"");
}

std::string alternatives(std::span<const std::string_view> words) {
  std::string text;
  for (std::size_t i = 0; i < words.size(); ++i) {
    if (i > 0) text += i + 1 < words.size() ? ", " : " or ";
    text += words[i];
  }
  return text;
}

std::string_view nearest(std::string_view text, std::span<const std::string_view> words) {
  const std::string given = lower_case(text.substr(0, longest_quote));
  std::string_view best;
  std::size_t least = std::string::npos;
  for (const std::string_view word : words) {
    const std::size_t distance = edit_distance(given, word);
    const bool close = distance <= std::max<std::size_t>(2, word.size() / 3) || given.find(word) != std::string::npos ||
                       (given.size() >= 3 && word.find(given) != std::string_view::npos);
    if (close && distance < least) {
      best = word;
      least = distance;
    }
  }
  return best;
}

}  // namespace attnjit::detail
