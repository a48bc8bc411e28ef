#include "bench/report.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>
#include "support/formatted.h"

namespace attnjit::bench {
namespace {

using Json = nlohmann::ordered_json;

constexpr const char* columns = "{:<24}{:>12}{:>9}{:>8}{:>9}";

std::optional<double> rate(const Measurement& row, double amount, double per_microsecond) {
  if (!row.microseconds || amount == 0) return std::nullopt;
  return amount / *row.microseconds / per_microsecond;
}

std::optional<double> tflops(const Measurement& row) { return rate(row, row.work.flops, 1e6); }
std::optional<double> gigabytes_per_second(const Measurement& row) { return rate(row, row.work.bytes, 1e3); }

std::string cell(const char* format, std::optional<double> value) {
  return value ? formatted(fmt::runtime(format), *value) : "-";
}

}  // namespace

std::string table_header(const detail::DeviceInfo& device, Arch arch) {
  return formatted("{}, {} SMs, {}\n", device.name, device.sms, name(arch)) +
         formatted(columns, "workload", "µs", "TFLOP/s", "GB/s", "error") + "\n";
}

std::string table_row(const Measurement& row) {
  if (!row.microseconds && row.fault.empty())
    return formatted("{:<24}{:>12.1f} MiB\n", row.name, row.work.bytes / (1 << 20));
  std::string line = formatted(columns, row.name, cell("{:.1f}", row.microseconds), cell("{:.0f}", tflops(row)),
                               cell("{:.0f}", gigabytes_per_second(row)), cell("{:.1e}", row.error));
  if (!row.tuning.empty()) line += "  " + row.tuning;
  if (!row.fault.empty()) line += (row.microseconds ? "  WRONG: " : "  FAILED: ") + row.fault;
  return line + "\n";
}

std::string json_report(const detail::DeviceInfo& device, Arch arch, const std::vector<Measurement>& rows) {
  const auto number = [](std::optional<double> value) { return value ? Json(*value) : Json(); };
  const auto text = [](const std::string& value) { return value.empty() ? Json() : Json(value); };
  Json results = Json::array();
  for (const Measurement& row : rows) {
    results.push_back({{"name", row.name},
                       {"tuning", text(row.tuning)},
                       {"us", number(row.microseconds)},
                       {"tflops", number(tflops(row))},
                       {"gb_per_s", number(gigabytes_per_second(row))},
                       {"flops", row.work.flops},
                       {"bytes", row.work.bytes},
                       {"error", number(row.error)},
                       {"fault", text(row.fault)}});
  }
  const Json report{{"device", device.name}, {"sms", device.sms}, {"arch", name(arch)}, {"results", results}};
  return report.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string json_listing(const std::vector<Workload>& workloads) {
  Json listing = Json::array();
  for (const Workload& workload : workloads) {
    Json requests = Json::array();
    int shared_keys = 0;
    for (const reference::Lengths& lengths : workload.requests) {
      requests.push_back({lengths.q_len, lengths.kv_len});
      shared_keys = std::max(shared_keys, lengths.shared_keys);
    }
    listing.push_back({{"name", workload.name},
                       {"operation", name(workload.operation)},
                       {"spec", Json::parse(workload.spec.to_json())},
                       {"requests", requests},
                       {"shared_keys", shared_keys},
                       {"deviation", workload.deviation}});
  }
  return listing.dump() + "\n";
}

}  // namespace attnjit::bench
