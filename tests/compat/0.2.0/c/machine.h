// Stands in for an engine's allocator, so that the example runs on a GPU or, without one, in the emulator.
#ifndef MACHINE_H
#define MACHINE_H

#include <attnjit/c.h>

/// Ends the program with attnjit's message if a call failed.
void check(attnjit_status status);

/// Opens GPU 0 and returns null, or else starts the emulator and returns its device.
const attnjit_device* open_machine(void);
/// Frees all of its memory.
void close_machine(void);

void* allocate(size_t bytes);
/// Both are ordered on the default stream.
void upload(void* to, const void* from, size_t bytes);
void download(void* to, const void* from, size_t bytes);

#endif
