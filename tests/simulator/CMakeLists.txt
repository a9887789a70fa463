# redop finds the simulator by the driver's soname, as it is loaded. It is NVRTC and NCCL too.
add_library(redop_simulator SHARED
    compiler.cpp driver.cpp memory.cpp nccl.cpp scheduler.cpp unsupported.c ../support/sandbox.cpp)
target_include_directories(redop_simulator PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(redop_simulator PRIVATE redop_private)
target_compile_definitions(redop_simulator PRIVATE SIMULATOR_COMPILER="${CMAKE_CXX_COMPILER}"
    $<TARGET_PROPERTY:redop_test_support,INTERFACE_COMPILE_DEFINITIONS>)
target_compile_options(redop_simulator PRIVATE -U_FORTIFY_SOURCE) # which forbids a jump to another stack
target_compile_options(redop_simulator PRIVATE $<$<CONFIG:Release>:-O3>)
set_target_properties(redop_simulator PROPERTIES OUTPUT_NAME cuda SOVERSION 1 C_VISIBILITY_PRESET default
                      CXX_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

redop_test_program(simulated_test SOURCES team.cpp bounce_test.cpp calls_test.cpp groups_test.cpp host_link_test.cpp inside.c
                           nodes_test.cpp
                           ${PROJECT_SOURCE_DIR}/plugin/transport/nccl/bounce.c
                   LIBRARIES redop_private redop_simulator collective_trials)
target_compile_options(simulated_test PRIVATE -fPIC) # or it would get its own copy of the driver's table
target_link_options(simulated_test PRIVATE LINKER:--disable-new-dtags) # so LD_LIBRARY_PATH cannot win
foreach(part IN ITEMS Calls Groups Nodes Special)
    string(TOLOWER ${part} name)
    redop_test(simulated_${name} COST 40 COMMAND simulated_test --gtest_filter=${part}.*)
endforeach()
