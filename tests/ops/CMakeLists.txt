add_compile_definitions(GTEST_DONT_DEFINE_FAIL=1) # plugin/base/error.h has its own

# A whole first use in a process of its own, for the tests of the cache and of plugins.
add_executable(use_op use_op.cpp)
target_link_libraries(use_op PRIVATE redop_support redop)

redop_test_program(ops_test SOURCES source_test.cpp cache_test.cpp plugin_test.cpp math_test.cpp
                   library_test.cpp mean_test.cpp LIBRARIES redop_support redop)
add_dependencies(ops_test use_op redop-compile)
redop_test(ops COMMAND ops_test --gtest_filter=-Gpu*)
redop_test(gpu_ops GPU COST 30 COMMAND ops_test --gtest_filter=Gpu*)

redop_test_program(kernel_test SOURCES kernel_test.cpp multimem_test.cpp LIBRARIES redop_support redop)
target_compile_definitions(kernel_test PRIVATE REDOP_PTXAS="${CUDAToolkit_BIN_DIR}/ptxas")
redop_test(kernels_compile COMMAND kernel_test --gtest_filter=Kernels.*)
redop_test(multimem_assembles COMMAND kernel_test --gtest_filter=Multimem.*)

add_library(future_plugin MODULE future_plugin.c)
target_include_directories(future_plugin PRIVATE ${PROJECT_SOURCE_DIR}/include)
add_dependencies(ops_test future_plugin)

# Building a plugin runs the library, which a sanitized build cannot always do at build time.
if(NOT REDOP_SANITIZE)
    set(examples ${PROJECT_SOURCE_DIR}/docs/examples/ops)
    set(architectures "")
    if(REDOP_NVRTC_LIBRARY)
        set(architectures ARCHITECTURES 90 RANKS 1)
    endif()
    redop_add_plugin(example_ops SOURCES ${examples}/rms.c ${examples}/bounds.c TYPES f32 ${architectures})
    add_dependencies(ops_test example_ops)
endif()

redop_test_program(functor_test GPU SOURCES functor_test.cu)
if(TARGET functor_test)
    set_target_properties(functor_test PROPERTIES CUDA_ARCHITECTURES 75-virtual)
endif()
redop_test(gpu_functors GPU COMMAND functor_test)
