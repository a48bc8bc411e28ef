// Everything that a program embedding attnjit needs.
#pragma once

#include "attnjit/attention.h"
#include "attnjit/dispatch.h"
#include "attnjit/dtype.h"
#include "attnjit/error.h"
#include "attnjit/plan.h"
#include "attnjit/planner.h"
#include "attnjit/spec.h"
#include "attnjit/tensor.h"
