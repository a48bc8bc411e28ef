#include "attnjit/c_emulator.h"

#include "attnjit/emulator.h"
#include "c/enums.h"
#include "c/handles.h"
#include "c/structs.h"

using namespace attnjit::c;

struct attnjit_emulator {
  attnjit::Emulator value;
  attnjit_device device{value.device()};
};

struct attnjit_loan {
  std::shared_ptr<const void> value;
};

template <>
constexpr std::size_t attnjit::c::first_size<attnjit_emulator_options> = 24;

attnjit_status attnjit_emulator_create(const attnjit_emulator_options* options, attnjit_emulator** emulator) {
  return give(__func__, "emulator", emulator, [&] {
    const attnjit_emulator_options given = read_struct("options", options);
    const attnjit::EmulatorOptions usual;
    return new attnjit_emulator{attnjit::Emulator({.arch = from_c("options.arch", given.arch).value_or(usual.arch),
                                                   .sms = unless_zero(given.sms).value_or(usual.sms),
                                                   .seed = given.seed})};
  });
}

void attnjit_emulator_destroy(attnjit_emulator* emulator) { delete emulator; }

attnjit_status attnjit_emulator_device(const attnjit_emulator* emulator, const attnjit_device** device) {
  return give(__func__, "device", device, [&] { return &required("emulator", emulator)->device; });
}

attnjit_status attnjit_emulator_allocate(const attnjit_emulator* emulator, size_t bytes, void** data) {
  return give(__func__, "data", data, [&] { return held("emulator", emulator).allocate(bytes); });
}

attnjit_status attnjit_emulator_release(const attnjit_emulator* emulator, void* data) {
  return guard(__func__, [&] { held("emulator", emulator).release(data); });
}

attnjit_status attnjit_emulator_lend(const attnjit_emulator* emulator, const void* data, size_t bytes,
                                     attnjit_loan** loan) {
  return give(__func__, "loan", loan, [&] {
    return new attnjit_loan{held("emulator", emulator).lend(bytes_at("data", data, bytes).data(), bytes)};
  });
}

void attnjit_loan_destroy(attnjit_loan* loan) { delete loan; }
