#include <fmt/format.h>

#include <algorithm>

#include "cli/commands.h"
#include "cli/input_file.h"
#include "cli/output.h"
#include "jit/bundle_format.h"
#include "jit/stopwatch.h"
#include "support/fail.h"

namespace attnjit::cli {
namespace {

/// Everything that the files and flags ask for, each once.
class Order {
 public:
  explicit Order(const CompileOptions& options) : tuning_(parse_tuning(options.tuning)) {
    for (const std::string& arch : options.archs) archs_.push_back(parse_arch(arch));
    for (const std::string& operation : options.operations) operations_.push_back(parse_operation(operation));
    for (const std::string& file : options.files) add(InputFile(file, options.spec));
  }

  const std::vector<Plan>& plans() const { return plans_; }

 private:
  void add(const InputFile& input) {
    if (input.bundle()) {
      for (const BundleItem& item : input.bundle()->items()) add(item.spec, item.operation, item.arch);
    } else {
      for (const ModelPart& part : input.parts()) add(part.spec, part.operation, std::nullopt);
    }
  }

  /// The operation and the target apply unless flags name others.
  void add(const Spec& spec, Operation usual_operation, std::optional<Arch> usual_arch) {
    for (const Arch arch : !archs_.empty() ? archs_ : std::vector{usual_arch ? *usual_arch : choose_arch("")}) {
      for (const Operation operation : !operations_.empty() ? operations_ : std::vector{usual_operation}) {
        const auto same = [&](const Plan& plan) {
          return plan.arch() == arch && plan.operation() == operation && plan.spec() == spec;
        };
        if (std::ranges::none_of(plans_, same)) plans_.push_back(detail::make_plan(spec, operation, arch, tuning_));
      }
    }
  }

  detail::Tuning tuning_;
  std::vector<Arch> archs_;
  std::vector<Operation> operations_;
  std::vector<Plan> plans_;
};

/// Counts the kernels that miss the cache, and prints a line as each is done.
struct Progress {
  void operator()(const Event& event) {
    if (event.kind == EventKind::cache_miss) ++missed;
    if (event.kind == EventKind::cache_hit) ++cached;
    if (event.kind == EventKind::compiled) {
      fmt::print(stderr, "[{}/{}] {}\n", ++compiled, missed, event.message);
    } else {
      otherwise(event);
    }
  }

  std::function<void(const Event&)> otherwise;
  int missed = 0;
  int cached = 0;
  int compiled = 0;
};

}  // namespace

int compile(const CompileOptions& options) {
  const detail::Stopwatch watch;
  const Output output(options.bundle, options.files);
  const Order order(options);
  PlannerOptions settings = planner_options(options.planner);
  Progress progress{.otherwise = settings.log};
  settings.log = std::ref(progress);
  const Planner planner(settings);

  std::string result;
  if (options.bundle.empty()) {
    planner.compile(order.plans());
  } else {
    const Bundle bundle = planner.bundle(order.plans(), options.line_info);
    output.write(bundle.data().bytes);
    result = formatted("; {} has {} bytes", options.bundle, bundle.bytes().size());
  }
  fmt::print(output.report(), "{} plans, {} kernels: {} compiled and {} from the cache in {:.1f} s{}\n",
             order.plans().size(), progress.compiled + progress.cached, progress.compiled, progress.cached,
             watch.seconds(), result);
  return 0;
}

}  // namespace attnjit::cli
