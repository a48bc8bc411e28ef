# What the tests, `attnjit run` and `attnjit bench` judge the kernels with.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(attnjit_reference STATIC ${sources})
target_include_directories(attnjit_reference PUBLIC ${PROJECT_SOURCE_DIR}/tools)
target_link_libraries(attnjit_reference PUBLIC attnjit_core)

# Dispatch::schedule and Dispatch::run are declared but not yet defined.
target_link_options(attnjit_reference INTERFACE -no-pie LINKER:--warn-unresolved-symbols)
