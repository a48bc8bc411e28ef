inline void wait_for_previous_kernel(CALLER) { emulated::at(line).wait_for_previous_kernel(); }

// Launches run one after another, so there is nothing to start.
inline void let_next_kernel_start() {}
