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
#include "support/arithmetic.h"
#include "support/fail.h"

namespace attnjit::reference {
namespace {

using detail::refuse;
using nlohmann::json;
namespace fs = std::filesystem;

constexpr std::uint64_t max_header_bytes = 1 << 20;
constexpr std::uint64_t max_extent = std::uint64_t{1} << 48;

constexpr std::pair<std::string_view, DType> tags[] = {
    {"F16", DType::f16},          {"BF16", DType::bf16},        {"F32", DType::f32},
    {"F8_E4M3", DType::fp8_e4m3}, {"F8_E5M2", DType::fp8_e5m2}, {"I8", DType::int8},
    {"U8", DType::uint8},         {"I32", DType::int32},        {"I64", DType::int64},
};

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
  for (const auto& [text, dtype] : tags) {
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

TensorMapping read_file(const fs::path& path, HostMemory& memory) {
  std::error_code error;
  const std::uint64_t file_bytes = fs::file_size(path, error);
  if (error) refuse("cannot be read: {}", error.message());
  std::ifstream file(path, std::ios::binary);
  if (!file) refuse("cannot be read: {}", std::strerror(errno));
  const auto read = [&](void* to, std::uint64_t bytes) {
    if (!file.read(static_cast<char*>(to), static_cast<std::streamsize>(bytes))) {
      refuse("the file ends early, at {} bytes; expected a whole safetensors file", file_bytes);
    }
  };

  std::uint64_t header_bytes = 0;
  read(&header_bytes, sizeof header_bytes);
  const std::uint64_t room = std::min(max_header_bytes, file_bytes - sizeof header_bytes);
  if (header_bytes > room) {
    refuse("the header length is {}; expected at most {}, so this is not a whole safetensors file", header_bytes, room);
  }
  std::string text(header_bytes, ' ');
  read(text.data(), header_bytes);

  TensorMapping tensors;
  const auto data_bytes = static_cast<std::int64_t>(file_bytes - sizeof header_bytes - header_bytes);
  for (const Entry& entry : parse_entries(parse_header(text), data_bytes)) {
    tensors[entry.name] = memory.allocate(entry.dtype, entry.shape);
    read(tensors[entry.name].data, entry.end - entry.begin);
  }
  return tensors;
}

}  // namespace

TensorMapping read_safetensors(const fs::path& path, HostMemory& memory) {
  try {
    return read_file(path, memory);
  } catch (const Error& error) {
    refuse("{}: {}", path.string(), error.what());
  }
}

std::string to_safetensors(const TensorMapping& tensors) {
  // Widest elements first, which keeps every tensor aligned.
  std::vector<std::pair<std::string, Tensor>> order(tensors.begin(), tensors.end());
  std::stable_sort(order.begin(), order.end(),
                   [](const auto& a, const auto& b) { return bits(a.second.dtype) > bits(b.second.dtype); });

  json header = json::object();
  std::size_t end = 0;
  for (const auto& [tensor_name, tensor] : order) {
    const std::size_t begin = std::exchange(end, end + tensor.elements() * element_bytes(tensor.dtype));
    header[tensor_name] = {{"shape", shape_of(tensor)}, {"data_offsets", {begin, end}}};
    for (const auto& [tag, dtype] : tags) {
      if (dtype == tensor.dtype) header[tensor_name]["dtype"] = tag;
    }
  }
  std::string text = header.dump();
  text.resize(detail::round_up<std::size_t>(text.size(), 8), ' ');

  std::string file;
  const auto write = [&](const void* from, std::size_t bytes) { file.append(static_cast<const char*>(from), bytes); };
  const std::uint64_t header_bytes = text.size();
  write(&header_bytes, sizeof header_bytes);
  write(text.data(), text.size());
  for (const auto& named : order) {
    const std::vector<std::byte> data = bytes(named.second);
    write(data.data(), data.size());
  }
  return file;
}

}  // namespace attnjit::reference
