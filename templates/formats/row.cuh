// A Format reads a key's stored row in shared or in global memory.
#pragma once
#include "ptx/memory.cuh"

template <class Address> struct StoredRow { Address codes, scales, tail; };

// The n-th T from an address.
template <class T> DEVICE T load_nth(u32 from, int n) { return load_shared<T>(from + n * static_cast<int>(sizeof(T))); }

template <class T> DEVICE T load_nth(const char* from, int n) { return load(reinterpret_cast<const T*>(from) + n); }

using SharedRow = StoredRow<u32>;
using CacheRow = StoredRow<char*>;
