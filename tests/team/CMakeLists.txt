add_compile_definitions(GTEST_DONT_DEFINE_FAIL=1) # plugin/base/error.h has its own

redop_test_program(topology_test SOURCES topology_test.cpp LIBRARIES redop_support redop)
redop_test(topology COMMAND topology_test)

# The mock is built against NVML's own header. The probe finds it by its soname, as it is loaded.
find_path(REDOP_NVML_INCLUDE nvml.h PATHS ${gpu_hints} PATH_SUFFIXES include)
if(REDOP_NVML_INCLUDE)
    add_library(redop_mock_nvml SHARED mock_nvml.c)
    target_include_directories(redop_mock_nvml SYSTEM PUBLIC ${REDOP_NVML_INCLUDE})
    set_target_properties(redop_mock_nvml PROPERTIES OUTPUT_NAME nvidia-ml SOVERSION 1
                          C_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
    redop_test_program(probe_test SOURCES probe_test.cpp LIBRARIES redop_mock_nvml redop_support redop)
    target_link_options(probe_test PRIVATE LINKER:--disable-new-dtags) # so LD_LIBRARY_PATH cannot win
endif()
redop_test(topology_probe COMMAND probe_test)

redop_test_program(this_machine_test GPU SOURCES this_machine_test.cpp LIBRARIES redop_support redop)
redop_test(topology_of_this_machine GPU COMMAND this_machine_test)
