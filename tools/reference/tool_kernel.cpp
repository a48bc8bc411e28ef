#include "reference/tool_kernel.h"

#include "jit/builder.h"
#include "jit/find_nvrtc.h"
#include "jit/nvrtc.h"
#include "runtime/driver.h"
#include "support/formatted.h"

namespace attnjit::reference {

std::unique_ptr<detail::Function> load_tool_kernel(detail::Device& device, const std::string& name, int threads,
                                                   const std::string& source,
                                                   const std::optional<std::filesystem::path>& cache_dir) {
  detail::Job job{.compiler = device.compiler(), .name = name, .source = source};
  if (!job.compiler) {
    job.compiler =
        std::make_shared<detail::Nvrtc>(detail::find_nvrtc({.driver_major = detail::driver().version / 1000}),
                                        formatted("sm_{}", device.info().compute_capability));
  }
  const detail::Builder builder(detail::DiskCache(cache_dir, {}), {}, 1);
  return device.load({.name = name, .threads = threads}, builder.build({&job, 1})[0].binary.code);
}

}  // namespace attnjit::reference
