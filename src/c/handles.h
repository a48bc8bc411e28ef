// What the opaque handles hold.
#pragma once

#include "attnjit/attnjit.h"
#include "attnjit/c.h"

struct attnjit_plan {
  attnjit::Plan value;
};

struct attnjit_model {
  attnjit::Model value;
};

struct attnjit_bundle {
  attnjit::Bundle value;
};

struct attnjit_planner {
  attnjit::Planner value;
};

struct attnjit_compilation {
  std::vector<attnjit::CompiledKernel> value;
};

struct attnjit_dispatch {
  attnjit::Dispatch value;
};

struct attnjit_schedule {
  std::optional<attnjit::Schedule> value;
};

struct attnjit_device {
  decltype(attnjit::PlannerOptions::device) value;
};

struct attnjit_paged_cache {
  attnjit::PagedCache value;
};
