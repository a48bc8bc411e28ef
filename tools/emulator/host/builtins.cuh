// CUDA's keywords, thread indices, warp functions and atomics. No standard header is included: it would double the
// time that a kernel takes to compile.

#define __device__
#define __host__
#define __forceinline__ inline
#define __noinline__
#define __global__ __attribute__((visibility("default")))
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define _Pragma(text)  // unrolling would only slow the compiler down

__global__ emulated::Running emulated_running;

// Static, so that a debugger does not take one kernel's for another's.
static const emulated::Index& threadIdx = emulated_running.thread_index;
static const emulated::Index& blockIdx = emulated_running.block_index;
static const emulated::Index& blockDim = emulated_running.block_size;
static const emulated::Index& gridDim = emulated_running.grid_size;
constexpr int warpSize = 32;

// The last parameter of an instruction: the line that a fault names.
#define CALLER int line = __builtin_LINE()

namespace emulated {

inline Instructions& at(int line) {
  emulated_running.thread->line = line;
  return *emulated_running.thread;
}

template <class To, class From>
inline To bit_cast(From from) {
  To to{};
  __builtin_memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return to;
}

inline int lane() { return threadIdx.x % 32; }

template <class T>
inline T shuffle(const char* instruction, unsigned mask, T value, int source, int line) {
  return bit_cast<T>(at(line).exchange(instruction, mask, bit_cast<unsigned long long>(value)).values[source]);
}

template <class T, class Combine>
inline T reduce(const char* instruction, unsigned mask, T value, int line, Combine combine) {
  const Exchange& all = at(line).exchange(instruction, mask, bit_cast<unsigned long long>(value));
  for (unsigned others = all.lanes & ~(1u << lane()); others; others &= others - 1) {
    value = combine(value, bit_cast<T>(all.values[__builtin_ctz(others)]));
  }
  return value;
}

// Other threads may run before and after an atomic, as they race for it.
template <class T, class Combine>
inline T atomic(T* address, int line, Combine combine) {
  at(line).check_atomic(address, sizeof(T));
  at(line).yield();
  const T old = *address;
  *address = combine(old);
  at(line).yield();
  return old;
}

template <class T>
struct Same {
  using Type = T;
};

}  // namespace emulated

#define __builtin_assume(fact) ((fact) ? void() : emulated::at(__LINE__).trap("__builtin_assume(" #fact ") is false"))

inline void __trap(CALLER) { emulated::at(line).trap("the kernel trapped"); }
inline void __syncthreads(CALLER) { emulated::at(line).sync_block(); }
inline void __syncwarp(unsigned mask = ~0u, CALLER) { emulated::at(line).exchange("__syncwarp", mask, 0); }
inline void __threadfence() {}
inline void __threadfence_block() {}
inline void __nanosleep(unsigned, CALLER) { emulated::at(line).yield(); }

template <class T>
inline T __shfl_sync(unsigned mask, T value, int source, int width = 32, CALLER) {
  return emulated::shuffle("__shfl_sync", mask, value, (emulated::lane() & -width) | (source & (width - 1)), line);
}

template <class T>
inline T __shfl_xor_sync(unsigned mask, T value, int bits, int width = 32, CALLER) {
  const int lane = emulated::lane(), source = lane ^ (bits & 31);
  return emulated::shuffle("__shfl_xor_sync", mask, value, source <= (lane | (width - 1)) ? source : lane, line);
}

template <class T>
inline T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = 32, CALLER) {
  const int lane = emulated::lane(), source = lane - int(delta & 31);
  return emulated::shuffle("__shfl_up_sync", mask, value, source >= (lane & -width) ? source : lane, line);
}

template <class T>
inline T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = 32, CALLER) {
  const int lane = emulated::lane(), source = lane + int(delta & 31);
  return emulated::shuffle("__shfl_down_sync", mask, value, source <= (lane | (width - 1)) ? source : lane, line);
}

inline unsigned __ballot_sync(unsigned mask, bool vote, CALLER) {
  const unsigned bit = unsigned{vote} << emulated::lane();
  return emulated::reduce("a vote", mask, bit, line, [](unsigned a, unsigned b) { return a | b; });
}

inline int __any_sync(unsigned mask, bool vote, CALLER) { return __ballot_sync(mask, vote, line) != 0; }
inline int __all_sync(unsigned mask, bool vote, CALLER) { return __ballot_sync(mask, !vote, line) == 0; }

#define REDUCTION(name, result)                                                         \
  template <class T>                                                                    \
  inline T name(unsigned mask, T value, CALLER) {                                       \
    static_assert(sizeof(T) == 4);                                                      \
    return emulated::reduce(#name, mask, value, line, [](T a, T b) { return result; }); \
  }
REDUCTION(__reduce_add_sync, T(unsigned(a) + unsigned(b)))
REDUCTION(__reduce_min_sync, b < a ? b : a)
REDUCTION(__reduce_max_sync, b > a ? b : a)
REDUCTION(__reduce_and_sync, a& b)
REDUCTION(__reduce_or_sync, a | b)
#undef REDUCTION

#define ATOMIC(name, result)                                                  \
  template <class T>                                                          \
  inline T name(T* address, typename emulated::Same<T>::Type value, CALLER) { \
    return emulated::atomic(address, line, [=](T old) { return result; });    \
  }
ATOMIC(atomicAdd, old + value)
ATOMIC(atomicSub, old - value)
ATOMIC(atomicMin, value < old ? value : old)
ATOMIC(atomicMax, value > old ? value : old)
ATOMIC(atomicAnd, old& value)
ATOMIC(atomicOr, old | value)
ATOMIC(atomicExch, value)
ATOMIC(atomicInc, old >= value ? 0 : old + 1)

inline int atomicCAS(int* address, int expected, int value, CALLER) {
  return emulated::atomic(address, line, [=](int old) { return old == expected ? value : old; });
}
#undef ATOMIC
