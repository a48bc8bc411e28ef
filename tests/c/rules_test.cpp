// The rules that all calls share. `call` tests null pointers and wrong sizes wherever a function is used.
#include <bit>
#include <thread>

#include "c/enums.h"
#include "c/harness.h"
#include "c/heap.h"
#include "c/structs.h"
#include "runtime/tensor_fields.h"

namespace attnjit::c_test {

/// A struct that has gained a field since its first release.
struct Grown {
  std::size_t struct_size;
  std::int64_t first;
  std::int64_t second;
};

}  // namespace attnjit::c_test

template <>
constexpr std::size_t attnjit::c::first_size<attnjit::c_test::Grown> = 16;

namespace attnjit::c_test {
namespace {

template <class C>
constexpr bool has_every_tensor() {
  using Cpp = typename c::Twins<C>::Cpp;
  return std::ranges::is_permutation(c::Twins<C>::tensors, detail::tensor_fields<Cpp>, {}, &c::Twin<C, Cpp>::name,
                                     &detail::TensorField<Cpp>::name);
}

static_assert(has_every_tensor<attnjit_batch>());
static_assert(has_every_tensor<attnjit_attention_args>());
static_assert(has_every_tensor<attnjit_mask_args>());
static_assert(has_every_tensor<attnjit_append_args>());
static_assert(has_every_tensor<attnjit_mla_append_args>());
static_assert(has_every_tensor<attnjit_mla_gather_args>());
static_assert(has_every_tensor<attnjit_mla_tokens>());
static_assert(has_every_tensor<attnjit_mla_expand_args>());
static_assert(has_every_tensor<attnjit_select_args>());
static_assert(has_every_tensor<attnjit_merge_args>());

struct FromNewerHeader {
  Grown known;
  std::int64_t third;
};

TEST(Structs, AnOlderOneLacksTheLaterFields) {
  Grown older{16, 1, 2};
  EXPECT_EQ(c::read_struct("it", &older).first, 1);
  EXPECT_EQ(c::read_struct("it", &older).second, 0);
  EXPECT_TRUE(ok(c::give_struct("f", "it", &older, [] { return Grown{0, 3, 4}; })));
  EXPECT_EQ(std::tie(older.struct_size, older.first, older.second), std::tuple(16U, 3, 2));
}

TEST(Structs, ANewerOneIsReadIfItsTailIsZeroAndIsFilledWithZeros) {
  FromNewerHeader newer{{32, 1, 2}, 0};
  EXPECT_EQ(c::read_struct("it", &newer.known).second, 2);
  newer.third = std::int64_t{1} << 56;
  EXPECT_TRUE(refused(c::guard("f", [&] { c::read_struct("it", &newer.known); }), "f: it sets byte 31"));
  EXPECT_TRUE(ok(c::give_struct("f", "it", &newer.known, [] { return Grown{0, 3, 4}; })));
  EXPECT_EQ(std::tie(newer.known.struct_size, newer.known.second, newer.third), std::tuple(32U, 4, 0));
}

TEST(Structs, AnOutputIsClearedOnFailure) {
  attnjit_kernel kernel{.struct_size = sizeof kernel, .name = "stale", .threads = 7};
  EXPECT_TRUE(refused(attnjit_plan_kernel(nullptr, 0, &kernel), "attnjit_plan_kernel: plan is null"));
  EXPECT_EQ(std::tie(kernel.struct_size, kernel.name, kernel.threads), std::tuple(sizeof kernel, nullptr, 0));
}

TEST(Tensors, AreDenseUnlessStrided) {
  int data = 0;
  attnjit_tensor given{.data = &data, .dtype = ATTNJIT_DTYPE_INT32, .rank = 3, .shape = {2, 3, 4}};
  using Strides = std::array<std::int64_t, Tensor::max_rank>;
  EXPECT_EQ(c::from_c(given).strides, (Strides{12, 4, 1}));
  given.strided = 1;
  EXPECT_EQ(c::from_c(given).strides, Strides{}) << "one element, broadcast";
  given.strides[1] = 7;
  EXPECT_EQ(c::from_c(given).strides, (Strides{0, 7, 0}));
  EXPECT_FALSE(c::from_c(attnjit_tensor{}));
}

TEST(Tensors, MalformedOnesAreRefusedByName) {
  int data = 0;
  const auto read = [](const attnjit_tensor& tensor) {
    return c::guard("f", [&] { c::with_tensors(attnjit_mla_tokens{.v = tensor}, "fresh."); });
  };
  constexpr attnjit_dtype f32 = ATTNJIT_DTYPE_F32;
  EXPECT_TRUE(ok(read({.dtype = f32, .rank = 1, .shape = {0}})));
  EXPECT_TRUE(refused(read({.data = &data, .dtype = f32}), "fresh.v: rank is 0"));
  EXPECT_TRUE(refused(read({.dtype = f32, .rank = 7}), "rank is 7"));
  EXPECT_TRUE(refused(read({.dtype = f32, .rank = -1}), "rank is -1"));
  EXPECT_TRUE(refused(read({.rank = 1}), "dtype is not set"));
  EXPECT_TRUE(refused(read({.dtype = std::bit_cast<attnjit_dtype>(11), .rank = 1}), "dtype is 11"));
  EXPECT_TRUE(refused(read({.dtype = ATTNJIT_DTYPE_NVFP4, .rank = 1}), "as uint8"));
  EXPECT_TRUE(refused(read({.dtype = f32, .rank = 1, .shape = {-2}}), "size -2"));
  EXPECT_TRUE(refused(read({.dtype = f32, .rank = 2, .shape = {INT64_MAX, 4}}), "fewer than 2^63"));
  EXPECT_TRUE(refused(read({.dtype = f32, .rank = 1, .shape = {2}, .strides = {3}}), "strided is 0"));
  EXPECT_TRUE(refused(read({.dtype = f32, .rank = 1, .reserved = 1}), "reserved is 1"));
}

/// Each value comes back from C. The first that has no name in C++ is also the first that C refuses.
template <class Cpp>
void expect_same_values(Cpp (*parse)(std::string_view)) {
  for (int i = 0;; ++i) {
    const auto value = static_cast<Cpp>(i);
    const bool in_cpp = c::guard("f", [&] { parse(name(value)); }) == ATTNJIT_OK;
    const bool in_c = c::guard("f", [&] { EXPECT_TRUE(c::from_c("it", c::to_c(value)) == value); }) == ATTNJIT_OK;
    ASSERT_EQ(in_c, in_cpp) << i;
    if (!in_cpp) break;
  }
}

TEST(Enums, HaveTheValuesOfCpp) {
  expect_same_values(parse_dtype);
  expect_same_values(parse_arch);
  expect_same_values(parse_operation);
}

TEST(Errors, EveryExceptionBecomesAStatus) {
  EXPECT_TRUE(refused(c::guard("f", [] { throw 7; }), "f: an exception of an unknown type", ATTNJIT_ERROR_INTERNAL));
  EXPECT_TRUE(refused(c::guard("f", [] { throw std::logic_error("odd"); }), "f: odd", ATTNJIT_ERROR_INTERNAL));
  EXPECT_TRUE(refused(c::guard("f", [] { throw std::bad_alloc(); }), "f: the host", ATTNJIT_ERROR_OUT_OF_MEMORY));
  EXPECT_TRUE(refused(c::guard("f", [] { throw Error(ErrorCode::no_device, "x"); }), "f: x", ATTNJIT_ERROR_NO_DEVICE));
}

TEST(Errors, MemoryMayRunOutAtAnyAllocation) {
  const attnjit_planner_options options{.struct_size = sizeof options, .cache_dir = "a folder with a long name"};
  CPlanner planner;
  for (long allowed = 0;; ++allowed) {
    heap() = {.limit = allowed};
    const attnjit_status status = attnjit_planner_create(&options, &planner.raw);
    heap() = {};
    if (status == ATTNJIT_OK && allowed > 0) break;
    ASSERT_TRUE(refused(status, "out of memory", ATTNJIT_ERROR_OUT_OF_MEMORY));
    ASSERT_EQ(planner.raw, nullptr);
  }
}

TEST(Errors, EachThreadHasItsOwnMessage) {
  const attnjit_status status = attnjit_schedule_create(nullptr);
  std::thread([] {
    EXPECT_STREQ(attnjit_last_error(), "");
    EXPECT_TRUE(refused(attnjit_bundle_open("", nullptr), "attnjit_bundle_open: bundle is null"));
  }).join();
  EXPECT_TRUE(refused(status, "attnjit_schedule_create: step is null"));
}

}  // namespace
}  // namespace attnjit::c_test
