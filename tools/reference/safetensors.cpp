#include "reference/safetensors.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <nlohmann/json.hpp>
#include <set>
#include <string_view>
#include <tuple>
#include <utility>

#include "reference/numbers.h"
#include "support/fail.h"

namespace attnjit::reference {
namespace {

using detail::refuse;
using nlohmann::json;
namespace fs = std::filesystem;

constexpr std::uint64_t max_header_bytes = 1 << 20;
constexpr std::uint64_t max_extent = std::uint64_t{1} << 48;

struct Entry {
  std::string name;
  DType dtype = DType::f32;
  Shape shape;
  std::int64_t begin = 0;
  std::int64_t end = 0;
};

std::string excerpt(const json& value) { return value.dump(-1, ' ', true).substr(0, 80); }

json parse_header(const std::string& text) {
  std::set<std::string> names;
  const auto watch = [&](int depth, json::parse_event_t event, const json& value) {
    if (depth > 3) refuse("the header nests deeper than a safetensors header does");
    if (event == json::parse_event_t::key && depth == 1 && !names.insert(value.get<std::string>()).second) {
      refuse("the header lists {} twice", excerpt(value));
    }
    return true;
  };
  json header = json::parse(text, watch, false);
  if (!header.is_object()) refuse("the header is not a JSON object");
  return header;
}

Shape whole_numbers(const std::string& tensor, const json& entry, const char* key) {
  const json list = entry.value(key, json());
  const auto fits = [](const json& n) { return n.is_number_unsigned() && n.get<std::uint64_t>() <= max_extent; };
  if (!list.is_array() || !std::all_of(list.begin(), list.end(), fits)) {
    refuse("{}: {} is {}; expected a list of whole numbers from 0 to 2^48", tensor, key, excerpt(list));
  }
  return list.get<Shape>();
}

DType parse_tag(const std::string& tensor, const json& tag) {
  std::vector<std::string_view> known;
  for (const auto& [text, dtype] : detail::safetensors_tags) {
    if (tag.is_string() && tag.get<std::string>() == text) return dtype;
    known.push_back(text);
  }
  refuse("{}: dtype is {}; expected one of {}", tensor, excerpt(tag), fmt::join(known, ", "));
}

Entry parse_entry(const std::string& tensor, const json& fields) {
  const std::string label = "tensor " + excerpt(tensor);
  if (!fields.is_object()) refuse("{} is {}; expected dtype, shape and data_offsets", label, excerpt(fields));
  const DType dtype = parse_tag(label, fields.value("dtype", json()));
  Shape shape = whole_numbers(label, fields, "shape");
  const Shape offsets = whole_numbers(label, fields, "data_offsets");
  if (shape.size() > Tensor::max_rank) refuse("{} has rank {}; the limit is {}", label, shape.size(), Tensor::max_rank);
  if (shape.empty()) shape = {1};

  double size = static_cast<double>(element_bytes(dtype));  // Exact for any size that the offsets can give.
  for (const std::int64_t extent : shape) size *= static_cast<double>(extent);
  if (offsets.size() != 2 || static_cast<double>(offsets[1] - offsets[0]) != size) {
    refuse("{}: data_offsets are {}; expected a range of {} bytes for {} {}", label, offsets, size, name(dtype), shape);
  }
  return {.name = tensor, .dtype = dtype, .shape = shape, .begin = offsets[0], .end = offsets[1]};
}

/// In file order, and checked to cover the data exactly.
std::vector<Entry> parse_entries(const json& header, std::int64_t data_bytes) {
  std::vector<Entry> entries;
  for (const auto& item : header.items()) {
    if (item.key() != "__metadata__") entries.push_back(parse_entry(item.key(), item.value()));
  }
  std::sort(entries.begin(), entries.end(),
            [](const Entry& a, const Entry& b) { return std::tie(a.begin, a.end) < std::tie(b.begin, b.end); });
  std::int64_t end = 0;
  for (const Entry& entry : entries) {
    if (entry.begin != end) {
      refuse("tensor {} starts at byte {}; expected {}, with no gap or overlap", excerpt(entry.name), entry.begin, end);
    }
    end = entry.end;
  }
  if (end != data_bytes) refuse("the file has {} bytes of tensor data; its header describes {}", data_bytes, end);
  return entries;
}

/// An open file, read as far as the end of its header.
class File {
 public:
  explicit File(const fs::path& path) {
    std::error_code error;
    bytes_ = fs::file_size(path, error);
    if (error) refuse("cannot be read: {}", error.message());
    stream_.open(path, std::ios::binary);
    if (!stream_) refuse("cannot be read: {}", std::strerror(errno));

    std::uint64_t header_bytes = 0;
    read(&header_bytes, sizeof header_bytes);
    const std::uint64_t room = std::min(max_header_bytes, bytes_ - sizeof header_bytes);
    if (header_bytes > room) {
      refuse("the header length is {}; expected at most {}, so this is not a whole safetensors file", header_bytes,
             room);
    }
    std::string text(header_bytes, ' ');
    read(text.data(), header_bytes);
    header_ = parse_header(text);
    data_bytes_ = static_cast<std::int64_t>(bytes_ - sizeof header_bytes - header_bytes);
  }

  TensorMapping tensors(HostMemory& memory) {
    TensorMapping all;
    for (const Entry& entry : parse_entries(header_, data_bytes_)) {
      all[entry.name] = memory.allocate(entry.dtype, entry.shape);
      read(all[entry.name].data, entry.end - entry.begin);
    }
    return all;
  }

  Metadata metadata() const {
    Metadata texts;
    const json given = header_.value("__metadata__", json());
    for (const auto& item : given.items()) {
      if (item.value().is_string()) texts[item.key()] = item.value().get<std::string>();
    }
    return texts;
  }

 private:
  void read(void* to, std::uint64_t bytes) {
    if (!stream_.read(static_cast<char*>(to), static_cast<std::streamsize>(bytes))) {
      refuse("the file ends early, at {} bytes; expected a whole safetensors file", bytes_);
    }
  }

  std::ifstream stream_;
  std::uint64_t bytes_ = 0;
  std::int64_t data_bytes_ = 0;
  json header_;
};

template <class Read>
auto naming_the_file(const fs::path& path, const Read& read) {
  try {
    return read();
  } catch (const Error& error) {
    refuse("{}: {}", path.string(), error.what());
  }
}

}  // namespace

TensorMapping read_safetensors(const fs::path& path, HostMemory& memory) {
  return naming_the_file(path, [&] { return File(path).tensors(memory); });
}

Metadata read_metadata(const fs::path& path) {
  return naming_the_file(path, [&] { return File(path).metadata(); });
}

}  // namespace attnjit::reference
