// Everything that a program embedding attnjit needs.
#pragma once

#include "attnjit/append.h"
#include "attnjit/attention.h"
#include "attnjit/bundle.h"
#include "attnjit/dispatch.h"
#include "attnjit/dtype.h"
#include "attnjit/error.h"
#include "attnjit/event.h"
#include "attnjit/indexer.h"
#include "attnjit/merge.h"
#include "attnjit/mla.h"
#include "attnjit/model.h"
#include "attnjit/paged_cache.h"
#include "attnjit/plan.h"
#include "attnjit/planner.h"
#include "attnjit/spec.h"
#include "attnjit/tensor.h"
