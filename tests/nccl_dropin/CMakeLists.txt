# With no GPU: against a fake NCCL. RPATH, unlike RUNPATH, wins over a real one in LD_LIBRARY_PATH.
add_library(fake_nccl SHARED fake_nccl.cpp)
target_include_directories(fake_nccl PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(fake_nccl PUBLIC redop_private)
target_link_options(fake_nccl INTERFACE LINKER:--disable-new-dtags)
set_target_properties(fake_nccl PROPERTIES
    OUTPUT_NAME nccl SOVERSION 2 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/fake_nccl)
add_library(nccl_extension MODULE extension.c)
target_link_libraries(nccl_extension PRIVATE fake_nccl)
add_executable(nccl_interpreter interpreter.c)
target_link_libraries(nccl_interpreter PRIVATE ${CMAKE_DL_LIBS})

redop_test_program(nccl_dropin_test
    SOURCES binding.cpp fake_redop.cpp groups.cpp lifecycle.cpp settings.cpp LIBRARIES redop-nccl fake_nccl)
add_dependencies(nccl_dropin_test nccl_extension nccl_interpreter)
target_compile_definitions(nccl_dropin_test PRIVATE
    NM="${CMAKE_NM}" DROPIN="$<TARGET_FILE:redop-nccl>" FAKE_NCCL="$<TARGET_FILE:fake_nccl>"
    EXTENSION="$<TARGET_FILE:nccl_extension>" INTERPRETER="$<TARGET_FILE:nccl_interpreter>")
redop_test(nccl_dropin COMMAND nccl_dropin_test)

target_compile_options(nccl_dropin_test PRIVATE -O0) # it halves the time to build

# With a GPU.
redop_test_program(gpu_nccl_dropin_test GPU
    SOURCES clique.cpp gpu_lifecycle.cpp gpu_results.cpp gpu_streams.cpp spy.cpp
    LIBRARIES redop-nccl ${CMAKE_DL_LIBS})
redop_test_program(gpu_nccl_dropin_cost GPU MPI SOURCES gpu_cost.cpp spy.cpp LIBRARIES redop-nccl ${CMAKE_DL_LIBS})
redop_test_program(gpu_nccl_dropin_one_rank GPU MPI SOURCES gpu_one_rank.cpp LIBRARIES redop-nccl)
# Streams that share a hardware queue would hold up ranks that wait for each other.
set(one_process GPU PROCESSES 3 COST 60 NCCL 23000 ENVIRONMENT CUDA_DEVICE_MAX_CONNECTIONS=32 NCCL_MAX_CTAS=4)
redop_test(gpu_nccl_dropin_peer COMMAND gpu_nccl_dropin_test --gtest_filter=-Fast.* ${one_process})
redop_test(gpu_nccl_dropin_no_peer COMMAND gpu_nccl_dropin_test --gtest_filter=AnyPath.*
           ${one_process} REDOP_PATH=nccl)
redop_test(gpu_nccl_dropin_fast COMMAND gpu_nccl_dropin_test --gtest_filter=Fast.*
           ${one_process} REDOP_PATH=nccl REDOP_POLICY=fast REDOP_MAP=max=max_nan)
foreach(fault CannotReadAnOpFile CannotCompileAnOpFile HasNoCompiler)
    redop_test(gpu_nccl_dropin_one_rank_${fault} GPU RANKS 2 NCCL 23000
               COMMAND gpu_nccl_dropin_one_rank --gtest_filter=OneRank.${fault})
endforeach()
redop_test(gpu_nccl_dropin_cost GPU SPEED RANKS 2 NCCL 23000 COMMAND gpu_nccl_dropin_cost)

# Plain NCCL programs, with the drop-in preloaded as gpu_nccl_<name>, and alone as gpu_stock_<name>.
redop_test_program(gpu_nccl_programs GPU MPI SOURCES gpu_random.cpp gpu_ranks.cpp gpu_rules.cpp spy.cpp
                   LIBRARIES ${CMAKE_DL_LIBS})
if(TARGET gpu_nccl_programs)
    add_dependencies(gpu_nccl_programs redop-nccl)
endif()
function(nccl_program name ranks filter)
    cmake_parse_arguments(PARSE_ARGV 3 ARG "STOCK" "" "")
    set(common GPU RANKS ${ranks} AT_ONCE 3 NCCL 23000 COST 15 TIMEOUT 120
        COMMAND gpu_nccl_programs --gtest_filter=${filter} ENVIRONMENT ${ARG_UNPARSED_ARGUMENTS})
    redop_test(gpu_nccl_${name} ${common} LD_PRELOAD=$<TARGET_FILE:redop-nccl>)
    if(ARG_STOCK)
        redop_test(gpu_stock_${name} ${common} REDOP_POLICY=off)
    endif()
endfunction()
nccl_program(rules 2 Rules.*:Order.*:Creation.*:Refusals.*:AnyPath.AReduce* STOCK)
nccl_program(rules_no_peer 2 Order.*:Creation.*:Refusals.*:AnyPath.AReduce* REDOP_PATH=nccl)
nccl_program(rules_pcie 2 Order.*:Creation.*:Refusals.*:AnyPath.AReduce* NCCL_P2P_DISABLE=1)
# A call that waits for a pending receive may not share its hardware queue.
nccl_program(first_calls 2 AnyPath.NoFirst* STOCK CUDA_DEVICE_MAX_CONNECTIONS=32)
nccl_program(first_calls_no_peer 2 AnyPath.NoFirst* REDOP_PATH=nccl CUDA_DEVICE_MAX_CONNECTIONS=32)
nccl_program(one_queue 2 Creation.* CUDA_DEVICE_MAX_CONNECTIONS=1)
nccl_program(tree 2 Settings.Sums:Refusals.* NCCL_ALGO=Tree NCCL_CHECK_POINTERS=1)
nccl_program(tree_no_peer 2 Settings.Sums NCCL_ALGO=allreduce:tree NCCL_PROTO=Simple NCCL_P2P_DISABLE=1
             NCCL_SHM_DISABLE=1)
nccl_program(p2p_level 2 Settings.Sums NCCL_P2P_LEVEL=LOC)
nccl_program(launches 2 Settings.NoComm*:Settings.AGraph* STOCK
             NCCL_LAUNCH_ORDER_IMPLICIT=1 NCCL_GRAPH_MIXING_SUPPORT=0)
nccl_program(eager 2 Settings.ALater* CUDA_MODULE_LOADING=EAGER CUDA_DEVICE_MAX_CONNECTIONS=32)
nccl_program(config 2 Settings.Kernels* NCCL_MAX_CTAS=)
nccl_program(network 2 Settings.ThePrivate* REDOP_PATH=nccl)
nccl_program(comm_id 2 Settings.NcclCommId* REDOP_PATH=nccl)
nccl_program(wire 3 Settings.TheWire* REDOP_WIRE=int8 NCCL_P2P_DISABLE=1)
nccl_program(wire_nodes 4 Settings.TheWire* REDOP_WIRE=int8 TEST_LAYOUT=pairs)
# With one rank on each node, NCCL 2.32.3 gives some grouped reduce-scatters to PAT, and their average
# then comes out as a sum. That would spoil the reference.
nccl_program(random_nodes 4 RandomPrograms.* SOAK_SEED=400 TEST_LAYOUT=pairs NCCL_PAT_ENABLE=0)
nccl_program(random 4 RandomPrograms.* SOAK_SEED=1)
nccl_program(random_no_peer 4 RandomPrograms.* SOAK_SEED=100 REDOP_PATH=nccl NCCL_ALGO=Ring)
nccl_program(random_pcie 4 RandomPrograms.* SOAK_SEED=300 NCCL_P2P_DISABLE=1 REDOP_CPU_FOLD=1)
nccl_program(random_in_order 4 RandomPrograms.* SOAK_SEED=200 NCCL_LAUNCH_ORDER_IMPLICIT=1
             NCCL_GRAPH_MIXING_SUPPORT=0 NCCL_PROTO=Simple)

foreach(program nccl_dropin_test gpu_nccl_dropin_test gpu_nccl_dropin_cost gpu_nccl_programs)
    if(TARGET ${program}) # these define functions of libredop.so, for the drop-in to call
        set_target_properties(${program} PROPERTIES ENABLE_EXPORTS ON)
    endif()
endforeach()

# Other people's programs, unmodified.
foreach(framework torch cupy)
    redop_test(gpu_nccl_dropin_${framework} GPU PROCESSES 3 COST 20 COMMAND ${REDOP_PYTHON}
               ${CMAKE_CURRENT_SOURCE_DIR}/frameworks.py ${framework} $<TARGET_FILE:redop-nccl>)
endforeach()
set(REDOP_NCCL_TESTS "" CACHE PATH "The folder of an MPI build of nccl-tests, to run under the preload")
redop_test(gpu_nccl_dropin_nccl_tests GPU PROCESSES 24 NCCL 23000 TIMEOUT 1800
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/nccl-tests $<TARGET_FILE:redop-nccl> ${REDOP_NCCL_TESTS}/)
redop_test(gpu_nccl_dropin_nccl_tests_pcie GPU PROCESSES 24 NCCL 23000 TIMEOUT 1800 ENVIRONMENT NCCL_P2P_DISABLE=1
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/nccl-tests $<TARGET_FILE:redop-nccl> ${REDOP_NCCL_TESTS}/ 2 3 4 8)
