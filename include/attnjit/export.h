#pragma once

/// Marks what the shared library exports. All other symbols are hidden.
#define ATTNJIT_API __attribute__((visibility("default")))
