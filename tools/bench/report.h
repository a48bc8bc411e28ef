#pragma once

#include <string>
#include <vector>

#include "bench/session.h"

namespace attnjit::bench {

/// Each is one or more lines.
std::string table_header(const detail::DeviceInfo& device, Arch arch);
std::string table_row(const Measurement& row);
std::string json_report(const detail::DeviceInfo& device, Arch arch, const std::vector<Measurement>& rows);
/// Each workload's name, operation, spec and `[q_len, kv_len]` pairs.
std::string json_listing(const std::vector<Workload>& workloads);

}  // namespace attnjit::bench
