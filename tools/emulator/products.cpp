// ldmatrix, mma.sync and wgmma. A wgmma poisons its accumulator when it is issued, and runs when it is waited for.
#include <algorithm>
#include <bit>
#include <cstring>

#include "emulator/grid.h"
#include "emulator/tensor_map.h"

namespace attnjit::emulator {
namespace {

constexpr int product_rows = 64;
constexpr Word accumulator_poison = 0x7f9ead00;  // a signalling NaN, which any arithmetic changes

// Where a thread's registers lie in the matrices of a warp or warpgroup. Each warp has 16 rows.
struct Fragment {
  explicit Fragment(int thread) : row(thread / warp_size * 16 + thread % warp_size / 4), quad_lane(thread % 4) {}

  /// The byte offset of a word in A.
  int a_offset(int word) const { return (row + word % 2 * 8) * depth_bytes + word / 2 * 16 + quad_lane * 4; }
  /// The byte offset of a word in the B of mma.sync.
  int b_offset(int word) const { return row * depth_bytes + word * 16 + quad_lane * 4; }
  /// The index in D of a pair of neighbouring registers.
  int d_index(int pair, int columns) const { return (row + pair % 2 * 8) * columns + pair / 2 * 8 + quad_lane * 2; }

  void put_a(std::uint8_t* matrix, const Word* a) const {
    for (int word = 0; word < 4; ++word) std::memcpy(matrix + a_offset(word), a + word, 4);
  }
  void put_d(float* matrix, int columns, const float* d) const {
    for (int pair = 0; pair < columns / 4; ++pair) std::memcpy(matrix + d_index(pair, columns), d + 2 * pair, 8);
  }
  void get_d(const float* matrix, int columns, float* d) const {
    for (int pair = 0; pair < columns / 4; ++pair) std::memcpy(d + 2 * pair, matrix + d_index(pair, columns), 8);
  }

  int row;
  int quad_lane;
};

struct MatrixLoad {
  Word* to;
  const std::uint8_t* row;
  bool transposed;
};

struct WarpProduct {
  emulated::Format format;
  float* d;
  const Word* a;
  const Word* b;
};

template <class Operands>
const Operands& operands_of(const Warp& warp, int lane) {
  return *static_cast<const Operands*>(warp.operands[lane]);
}

void require_whole(const Warp& warp, const Thread& last) {
  if (warp.live != ~0U) last.fault("{} needs all 32 lanes, and some have exited", warp.instruction);
}

void complete_matrix_load(Warp& warp, Thread& last) {
  require_whole(warp, last);
  std::uint16_t matrices[4][8][8];
  for (int lane = 0; lane < warp_size; ++lane)
    std::memcpy(matrices[lane / 8][lane % 8], operands_of<MatrixLoad>(warp, lane).row, 16);
  for (int lane = 0; lane < warp_size; ++lane) {
    const auto& load = operands_of<MatrixLoad>(warp, lane);
    const int row = lane / 4;
    const int column = lane % 4 * 2;
    for (int i = 0; i < 4; ++i) {
      const auto& matrix = matrices[i];
      load.to[i] = load.transposed ? matrix[column][row] | Word{matrix[column + 1][row]} << 16
                                   : matrix[row][column] | Word{matrix[row][column + 1]} << 16;
    }
  }
  warp.wake(warp.live);
}

void complete_warp_product(Warp& warp, Thread& last) {
  require_whole(warp, last);
  std::uint8_t a[16 * depth_bytes];
  std::uint8_t b[8 * depth_bytes];
  float d[16 * 8];
  for (int lane = 0; lane < warp_size; ++lane) {
    const auto& product = operands_of<WarpProduct>(warp, lane);
    const Fragment fragment(lane);
    fragment.put_a(a, product.a);
    for (int word = 0; word < 2; ++word) std::memcpy(b + fragment.b_offset(word), product.b + word, 4);
    fragment.put_d(d, 8, product.d);
  }
  multiply({operands_of<WarpProduct>(warp, 0).format, 16, 8, false}, a, b, d);
  for (int lane = 0; lane < warp_size; ++lane) Fragment(lane).get_d(d, 8, operands_of<WarpProduct>(warp, lane).d);
  warp.wake(warp.live);
}

bool same_product(const emulated::ProductOperands& x, const emulated::ProductOperands& y) {
  return x.format == y.format && x.b_transposed == y.b_transposed && x.accumulate == y.accumulate &&
         x.columns == y.columns && (x.a_registers == nullptr) == (y.a_registers == nullptr) && x.a == y.a && x.b == y.b;
}

// The GPU may read an operand at any time from issue to wait, so a chunk that changed in between has no value.
void poison_changed_chunks(Operand& operand, Block& block) {
  std::uint8_t* bytes = operand.bytes.data();
  for (const Address chunk : operand.chunks) {
    if (std::memcmp(bytes, block.shared(chunk), chunk_bytes) != 0) std::memset(bytes, poison, chunk_bytes);
    bytes += chunk_bytes;
  }
}

}  // namespace

void Thread::load_matrices(Word* to, Address row, bool transposed) {
  const MatrixLoad mine{to, static_cast<const std::uint8_t*>(shared_pointer(row, 16, 16, false)), transposed};
  gather("load_matrices", &mine, complete_matrix_load);
}

void Thread::mma(emulated::Format format, float* d, const Word* a, const Word* b) {
  const WarpProduct mine{format, d, a, b};
  gather("mma", &mine, complete_warp_product);
}

// `rows` counts along the operand's outer dimension: M for A, and N for B.
Operand Thread::read_operand(emulated::Descriptor descriptor, int rows, bool transposed) {
  if ((descriptor & ~0x3fff3fff3fffULL) != 1ULL << 62) {
    fault("descriptor {:#018x} must have the 128-byte swizzle, no base offset and no stray bit", descriptor);
  }
  const auto field = [&](int first_bit) {
    return static_cast<Address>(descriptor >> first_bit & 0x3fff) * chunk_bytes;
  };
  const Address start = field(0);
  const Address leading = field(16);
  const Address stride = field(32);

  const int count = rows * depth_bytes / chunk_bytes;
  const int chunks_per_line = transposed ? rows / 8 : depth_bytes / chunk_bytes;
  Operand operand{std::vector<std::uint8_t>(count * chunk_bytes), std::vector<Address>(count)};
  for (int i = 0; i < count; ++i) {
    // Memory holds lines of 128 bytes, in groups of 8. A longer line goes on in the next panel.
    const int memory_line = i / chunks_per_line;
    const int chunk = i % chunks_per_line;
    const Address address = swizzle(start + memory_line / 8 * stride + memory_line % 8 * 128 + chunk / 8 * leading +
                                    chunk % 8 * chunk_bytes);
    std::memcpy(&operand.bytes[i * chunk_bytes], shared_pointer(address, chunk_bytes, chunk_bytes, false), chunk_bytes);
    if (block_.written_before_fence[address / chunk_bytes] > block_.fences) {
      fault("wgmma reads shared address {:#x}, and no fence_async_proxy follows the store or cp.async there", address);
    }
    operand.chunks[i] = address;
  }
  return operand;
}

// The first thread of a warpgroup to issue a product creates it, and the others must agree with that one.
Product& Thread::join_product(const emulated::ProductOperands& operands) {
  Warpgroup& group = block_.warpgroups[index_ / warpgroup_size];
  const std::size_t place = products_issued_++ - group.finished;
  if (place == group.products.size()) {
    require_hopper("wgmma");
    Product product;
    product.first = operands;
    product.groups_in_flight = product_groups_.size();
    product.b = read_operand(operands.b, operands.columns, operands.b_transposed);
    if (operands.a_registers == nullptr) product.a = read_operand(operands.a, product_rows, false);
    product.a.bytes.resize(product_rows * depth_bytes);
    group.products.push_back(std::move(product));
  }
  Product& product = group.products[place];
  if (!same_product(product.first, operands)) fault("threads of one warpgroup give different operands to a wgmma");
  if (product.groups_in_flight != product_groups_.size()) fault("only some warps of a warpgroup came to a wgmma_wait");
  if (++product.issued_by == warpgroup_size) group.sleepers.wake_all();
  return product;
}

void Thread::wgmma(const emulated::ProductOperands& operands) {
  const std::size_t number = products_issued_;
  Product& product = join_product(operands);
  const Fragment fragment(index_ % warpgroup_size);
  if (const Word* a = operands.a_registers) {
    fragment.put_a(product.a.bytes.data(), a);
    held_operands_.push_back({a, {a[0], a[1], a[2], a[3]}, number});
  }

  const auto held = std::ranges::find(held_accumulators_, operands.d, &HeldAccumulator::d);
  if (held != held_accumulators_.end()) {
    if (held->columns != operands.columns) fault("products of different shapes are in flight on one accumulator");
    if (!product.d) product.d = held->values;
    held->last_product = number;
    return;
  }
  if (!product.d) product.d = std::make_shared<std::vector<float>>(product_rows * operands.columns);
  if (operands.accumulate) fragment.put_d(product.d->data(), operands.columns, operands.d);
  for (int i = 0; i < operands.columns / 2; ++i) std::memcpy(operands.d + i, &accumulator_poison, 4);
  held_accumulators_.push_back({operands.d, operands.columns, product.d, number});
}

void Thread::wgmma_commit() { product_groups_.push_back(products_issued_); }

void Thread::wgmma_wait(int pending) {
  exchange("wgmma_wait", ~0U, 0);
  if (std::ssize(product_groups_) <= pending) return;
  const auto end = product_groups_.end() - pending;
  const std::size_t count = end[-1];
  product_groups_.erase(product_groups_.begin(), end);
  finish_products(count);
  release_registers(count);
}

void Thread::finish_products(std::size_t count) {
  Warpgroup& group = block_.warpgroups[index_ / warpgroup_size];
  while (group.finished < count) {
    Product& product = group.products.front();
    if (product.issued_by < warpgroup_size) {
      group.sleepers.add(*this);
      sleep("wgmma_wait");
      continue;
    }
    const emulated::ProductOperands& operands = product.first;
    poison_changed_chunks(product.a, block_);
    poison_changed_chunks(product.b, block_);
    if (!operands.accumulate) std::ranges::fill(*product.d, 0.0F);
    multiply({operands.format, product_rows, operands.columns, operands.b_transposed}, product.a.bytes.data(),
             product.b.bytes.data(), product.d->data());
    group.products.pop_front();
    ++group.finished;
  }
}

void Thread::release_registers(std::size_t count) {
  std::erase_if(held_operands_, [&](const HeldOperand& held) {
    if (held.product >= count) return false;
    if (!std::equal(held.values.begin(), held.values.end(), held.a))
      fault("A's registers changed while a wgmma read them");
    return true;
  });
  std::erase_if(held_accumulators_, [&](const HeldAccumulator& held) {
    if (held.last_product >= count) return false;
    for (int i = 0; i < held.columns / 2; ++i) {
      if (std::bit_cast<Word>(held.d[i]) != accumulator_poison)
        fault("an accumulator changed while its wgmma was in flight");
    }
    Fragment(index_ % warpgroup_size).get_d(held.values->data(), held.columns, held.d);
    return true;
  });
}

}  // namespace attnjit::emulator
