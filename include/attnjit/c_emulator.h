// The emulator's C interface, in the library attnjit_emulator. The rules of <attnjit/c.h> apply.
#ifndef ATTNJIT_C_EMULATOR_H
#define ATTNJIT_C_EMULATOR_H

#include "attnjit/c.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/// A GPU on the CPU. Its memory is host memory, and a launch runs to its end in the calling thread.
typedef struct attnjit_emulator attnjit_emulator;
/// Memory of the caller's that an emulator's kernels may use.
typedef struct attnjit_loan attnjit_loan;

typedef struct attnjit_emulator_options {
  size_t struct_size;
  attnjit_arch arch;  ///< The GPU to pose as. Default: sm_90a.
  int sms;            ///< Default: 4.
  uint64_t seed;      ///< Fixes the order in which threads and blocks take turns.
} attnjit_emulator_options;

attnjit_status attnjit_emulator_create(const attnjit_emulator_options* options, attnjit_emulator** emulator);
/// Its memory goes once the handles that were made with its device have gone too.
void attnjit_emulator_destroy(attnjit_emulator* emulator);
/// For the options of a planner or a paged cache. It lives as long as the emulator's handle.
attnjit_status attnjit_emulator_device(const attnjit_emulator* emulator, const attnjit_device** device);

/// The memory is aligned to 256 bytes. Up to 1 GiB, it starts as bytes of 0xFF.
attnjit_status attnjit_emulator_allocate(const attnjit_emulator* emulator, size_t bytes, void** data);
/// `data` may be null.
attnjit_status attnjit_emulator_release(const attnjit_emulator* emulator, void* data);
/// Lets kernels use the caller's own memory too, until the loan is destroyed.
attnjit_status attnjit_emulator_lend(const attnjit_emulator* emulator, const void* data, size_t bytes,
                                     attnjit_loan** loan);
void attnjit_loan_destroy(attnjit_loan* loan);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
