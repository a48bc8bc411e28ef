# All of `attnjit bench` but its flags.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(attnjit_bench STATIC ${sources})
target_link_libraries(attnjit_bench PUBLIC attnjit_reference)
