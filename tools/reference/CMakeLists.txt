# What the tests, `attnjit run` and `attnjit bench` judge the kernels with.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(attnjit_reference STATIC ${sources})
target_include_directories(attnjit_reference PUBLIC ${PROJECT_SOURCE_DIR}/tools)
target_link_libraries(attnjit_reference PUBLIC attnjit_core)
