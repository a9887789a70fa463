if(MPI_C_FOUND)
    add_library(exact_suite OBJECT reference.cpp suite.cpp)
    target_link_libraries(exact_suite PUBLIC redop_test_support redop_test_mpi)

    add_executable(exact_host_bench host_bench.c)
    target_link_libraries(exact_host_bench PRIVATE redop redop_test_mpi m)
endif()

redop_test_program(exact_test MPI SOURCES host.cpp LIBRARIES exact_suite)
foreach(isa portable avx2 avx512)
    redop_test(exact_${isa} RANKS 1 ENVIRONMENT REDOP_CPU_ISA=${isa} COMMAND exact_test --gtest_filter=Local.*)
endforeach()
redop_test(exact_kernels RANKS 1 COMMAND exact_test --gtest_filter=Kernels.*)
redop_test(exact_partitions RANKS 8 COMMAND exact_test --gtest_filter=Partitions.*:Mpi.*)
redop_test(exact_two_ranks RANKS 2 COMMAND exact_test --gtest_filter=TwoRanks.*)

find_package(Python3 3.10 COMPONENTS Interpreter)
if(Python3_FOUND AND NOT REDOP_SANITIZE)
    redop_test(exact_mpi4py RANKS 3 COMMAND ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/mpi4py_test.py)
    set_property(TEST exact_mpi4py PROPERTY ENVIRONMENT_MODIFICATION
        PYTHONPATH=path_list_prepend:${PROJECT_SOURCE_DIR}/plugin/python
        LD_LIBRARY_PATH=path_list_prepend:${PROJECT_BINARY_DIR}/lib)
endif()

redop_test_program(gpu_exact_test MPI GPU SOURCES device.cpp LIBRARIES exact_suite)
redop_test(gpu_exact_local GPU RANKS 1 COST 10 COMMAND gpu_exact_test --gtest_filter=*Local.*)
redop_test(gpu_exact_partitions GPU RANKS 8 NCCL 23000 COST 25 COMMAND gpu_exact_test --gtest_filter=Partitions.*)
redop_test(gpu_exact_two_ranks GPU RANKS 2 NCCL 23000 COMMAND gpu_exact_test --gtest_filter=TwoRanks.*)
foreach(path auto nccl)
    redop_test(gpu_exact_graphs_${path} GPU RANKS 2 NCCL 23000 ENVIRONMENT REDOP_PATH=${path}
               COMMAND gpu_exact_test --gtest_filter=DeviceRanks.*)
endforeach()

if(REDOP_GPU_TESTS)
    add_executable(exact_gpu_bench EXCLUDE_FROM_ALL gpu_bench.cu)
    target_link_libraries(exact_gpu_bench PRIVATE redop)
endif()
