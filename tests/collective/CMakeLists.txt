add_library(collective_trials STATIC cover.cpp trial.cpp)
target_link_libraries(collective_trials PUBLIC redop_test_support)
if(MPI_C_FOUND)
    add_library(collective_suite OBJECT faults.cpp limits.cpp node_faults.cpp soak.cpp suite.cpp world.cpp)
    target_link_libraries(collective_suite PUBLIC collective_trials redop_test_mpi)
endif()

redop_test_program(host_collective_test MPI SOURCES host.cpp LIBRARIES collective_suite collective_trials)
redop_test_program(gpu_collective_test MPI GPU SOURCES device.cpp device_faults.cpp general.cpp host_memory.cpp multimem.cpp
                   LIBRARIES collective_suite collective_trials)
redop_test_program(gpu_one_process_test GPU SOURCES one_process.cpp LIBRARIES collective_trials)

# One part of the suite, as collective_host_<name> and gpu_collective_<name>.
function(on_both_transports name filter)
    cmake_parse_arguments(PARSE_ARGV 2 ARG "" "" ON_GPU)
    if(NOT NCCL IN_LIST ARG_ON_GPU)
        list(APPEND ARG_ON_GPU NCCL 23000)
    endif()
    redop_test(collective_host_${name} ${ARG_UNPARSED_ARGUMENTS} COMMAND host_collective_test --gtest_filter=${filter})
    redop_test(gpu_collective_${name} GPU ${ARG_ON_GPU} ${ARG_UNPARSED_ARGUMENTS}
               COMMAND gpu_collective_test --gtest_filter=${filter})
endfunction()

on_both_transports(one_node *Collectives.* RANKS 8 ON_GPU COST 50)
on_both_transports(pairs *Collectives.* RANKS 8 ENVIRONMENT TEST_LAYOUT=pairs ON_GPU COST 30)
# Before 2.30, NCCL lets ranks share a GPU only if it takes them for different machines.
on_both_transports(apart *Collectives.* RANKS 8 ENVIRONMENT TEST_LAYOUT=apart ON_GPU COST 35 NCCL 22800)
on_both_transports(nodes Nodes.* RANKS 8 ENVIRONMENT TEST_LAYOUT=pairs ON_GPU COST 35)
on_both_transports(faults Faults.* RANKS 3 ON_GPU COST 45)
on_both_transports(death Death.* RANKS 3 KILLS ON_GPU COST 20)
on_both_transports(out_of_memory OutOfMemory.* RANKS 2)
on_both_transports(large Large.* RANKS 2)
on_both_transports(leaks Leaks.* RANKS 2 TIMEOUT 900 ON_GPU ALONE)
on_both_transports(soak Soak.* RANKS 4 TIMEOUT 3600)
set(pairs RANKS 4 ENVIRONMENT TEST_LAYOUT=pairs)
on_both_transports(node_faults NodeFaults.* ${pairs} ON_GPU COST 40)
on_both_transports(node_death NodeDeath.* KILLS ${pairs} ON_GPU COST 20)
on_both_transports(node_soak Soak.* TIMEOUT 3600 ${pairs} SOAK_CALLS=3000)
set_tests_properties(collective_host_death gpu_collective_death collective_host_node_death gpu_collective_node_death
                     PROPERTIES PASS_REGULAR_EXPRESSION "the survivors passed")

# A part that only the GPU has, as gpu_collective_<name>.
function(on_the_gpu name filter)
    redop_test(gpu_collective_${name} GPU NCCL 23000 ${ARGN} COMMAND gpu_collective_test --gtest_filter=${filter})
endfunction()

on_the_gpu(device_faults DeviceFaults.* RANKS 2 COST 20)
on_the_gpu(device_leaks DeviceLeaks.* RANKS 2 ALONE)
on_the_gpu(general General.* RANKS 5 COST 30)
on_the_gpu(general_nodes General.* RANKS 6 COST 30 ENVIRONMENT TEST_LAYOUT=pairs)
on_the_gpu(many_ranks ManyRanks.* RANKS 18 COST 40)
on_the_gpu(many_ranks_tree ManyRanks.* RANKS 18 COST 20 ENVIRONMENT NCCL_ALGO=Tree)

# The PCIe paths, as gpu_collective_pcie<name>.
set(no_peer ENVIRONMENT TEST_LAYOUT=no_peer)
on_the_gpu(pcie *Collectives.* RANKS 8 COST 50 ${no_peer})
on_the_gpu(pcie_memory HostMemory.* RANKS 3 COST 20 ${no_peer})
on_the_gpu(pcie_faults Faults.* RANKS 3 COST 30 ${no_peer})
on_the_gpu(pcie_device_faults DeviceFaults.Ranks*:DeviceFaults.ABuffer*:DeviceFaults.ARank* RANKS 2 ${no_peer})
on_the_gpu(pcie_death Death.* RANKS 3 KILLS COST 20 ${no_peer})
on_the_gpu(pcie_leaks Leaks.* RANKS 2 ALONE ${no_peer} SOAK_CYCLES=20)
on_the_gpu(pcie_node_soak Soak.* TIMEOUT 3600 ${pairs} NCCL_P2P_DISABLE=1 SOAK_CALLS=3000)
on_the_gpu(pcie_soak Soak.* RANKS 4 TIMEOUT 3600 ${no_peer})
set_tests_properties(gpu_collective_pcie_death PROPERTIES PASS_REGULAR_EXPRESSION "the survivors passed")

# Streams that wait for each other must not share a hardware queue. (Eight processes with so many
# queues each would exhaust MPS.)
redop_test(gpu_collective_one_process GPU PROCESSES 4 COST 60 NCCL 23000 COMMAND gpu_one_process_test
           ENVIRONMENT CUDA_DEVICE_MAX_CONNECTIONS=32)
redop_test(gpu_collective_pcie_one_process GPU PROCESSES 4 COST 30 NCCL 23000
           COMMAND gpu_one_process_test --gtest_filter=*/0
           ENVIRONMENT CUDA_DEVICE_MAX_CONNECTIONS=32 NCCL_P2P_DISABLE=1)

redop_test(gpu_multimem_stand_in GPU RANKS 8 COST 20 NCCL 23000 COMMAND gpu_collective_test --gtest_filter=Multimem.*)
redop_test(gpu_multimem_on_a_switch GPU RANKS 8 NCCL 23000 COMMAND gpu_collective_test --gtest_filter=MultimemOnASwitch.*
           ENVIRONMENT NCCL_NVLS_ENABLE=1)

redop_memcheck(gpu_collective_memcheck gpu_collective_test Memcheck.* RANKS 3 NCCL 23000 COST 60)
