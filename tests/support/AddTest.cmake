# redop_test_program(<target> SOURCES <files> [LIBRARIES <targets>] [GPU] [MPI])
# A GoogleTest program. GPU links the CUDA runtime and NCCL; MPI gives it a main() for mpirun. It is
# not built if those are missing, and redop_test then reports its tests as skipped.
function(redop_test_program target)
    cmake_parse_arguments(PARSE_ARGV 1 ARG "GPU;MPI" "" "SOURCES;LIBRARIES")
    if((ARG_GPU AND NOT REDOP_GPU_TESTS) OR (ARG_MPI AND NOT MPI_C_FOUND))
        return()
    endif()
    add_executable(${target} ${ARG_SOURCES})
    target_link_libraries(${target} PRIVATE ${ARG_LIBRARIES}
        $<IF:$<BOOL:${ARG_MPI}>,redop_test_main_mpi,redop_test_main> $<$<BOOL:${ARG_GPU}>:redop_test_gpu>)
endfunction()

# redop_test(<name> COMMAND <target or program> [arguments] [RANKS <n>] [GPU] [NCCL <least version>]
#            [PROCESSES <n>] [AT_ONCE <n>] [ALONE] [SPEED] [KILLS] [ENVIRONMENT <NAME=value>...]
#            [COST <seconds>] [TIMEOUT <seconds>])
# Runs through support/launch, under mpirun if RANKS is given. Exit status 77 is a skip.
#   PROCESSES  the ranks on the GPU, if the test starts them itself
#   AT_ONCE    the communicators on which a rank may be waiting at one time, if more than one
#   ALONE      it needs the machine to itself
#   SPEED      it holds a time to a target; alone too, and left out unless scripts/test is asked for it
#   KILLS      a rank dies in it
#   COST       roughly how long it takes, so that long tests start first
function(redop_test name)
    cmake_parse_arguments(PARSE_ARGV 1 ARG "GPU;ALONE;SPEED;KILLS" "RANKS;PROCESSES;AT_ONCE;COST;TIMEOUT;NCCL"
                          "COMMAND;ENVIRONMENT")
    if(ARG_SPEED)
        set(ARG_ALONE TRUE)
    endif()
    list(POP_FRONT ARG_COMMAND program)
    set(options --info $<TARGET_FILE:redop-info>)
    if(TARGET ${program})
        set(program $<TARGET_FILE:${program}>)
    elseif(NOT IS_ABSOLUTE ${program})
        list(APPEND options --skip "${program} was not built: it needs MPI, or nvcc and NCCL's header")
    endif()
    if(ARG_RANKS)
        list(APPEND options --ranks ${ARG_RANKS} --mpirun "${MPIEXEC_EXECUTABLE}")
    endif()
    if(ARG_GPU)
        list(APPEND options --gpu)
    endif()
    if(ARG_ALONE)
        list(APPEND options --alone)
    endif()
    if(ARG_KILLS)
        list(APPEND options --kills)
    endif()
    if(ARG_NCCL)
        list(APPEND options --nccl ${ARG_NCCL})
    endif()
    if(NOT ARG_TIMEOUT)
        set(ARG_TIMEOUT 240)
    endif()
    add_test(NAME ${name} COMMAND ${PROJECT_SOURCE_DIR}/tests/support/launch ${options} --
             ${ARG_ENVIRONMENT} ${program} ${ARG_COMMAND})
    set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT ${ARG_TIMEOUT} RUN_SERIAL ${ARG_ALONE}
                         ENVIRONMENT REDOP_CACHE_DIR=${PROJECT_BINARY_DIR}/tests/cache)
    if(ARG_COST)
        set_tests_properties(${name} PROPERTIES COST ${ARG_COST})
    endif()
    if(ARG_GPU) # blocks that wait for each other must all be resident, so gpu.json limits the ranks
        set(ranks ${ARG_RANKS} ${ARG_PROCESSES} 1)
        list(GET ranks 0 ranks)
        math(EXPR cores "(${ranks} + 3) / 4")
        if(ARG_AT_ONCE)
            math(EXPR ranks "${ranks} * ${ARG_AT_ONCE}")
        endif()
        set_tests_properties(${name} PROPERTIES LABELS gpu RESOURCE_GROUPS ranks:${ranks} PROCESSORS ${cores})
        if(ARG_ENVIRONMENT MATCHES CUDA_DEVICE_MAX_CONNECTIONS) # MPS has few hardware queues to give
            set_tests_properties(${name} PROPERTIES RESOURCE_LOCK hardware_queues)
        endif()
    elseif(ARG_RANKS)
        set_tests_properties(${name} PROPERTIES PROCESSORS ${ARG_RANKS})
    endif()
    if(ARG_SPEED)
        set_tests_properties(${name} PROPERTIES LABELS speed)
    endif()
endfunction()

# redop_memcheck(<name> <target> <GoogleTest filter> [options of redop_test])
# Runs GPU tests with redop's kernels under compute-sanitizer.
find_program(REDOP_COMPUTE_SANITIZER compute-sanitizer HINTS ${CUDAToolkit_BIN_DIR})
set(REDOP_SANITIZER_TOOL memcheck CACHE STRING "The tool of compute-sanitizer's that the memcheck tests use")
function(redop_memcheck name target filter)
    set(command ${target}_under_compute-sanitizer)
    if(REDOP_COMPUTE_SANITIZER AND TARGET ${target})
        set(command ${REDOP_COMPUTE_SANITIZER} --tool ${REDOP_SANITIZER_TOOL} --kernel-name kns=redop
            --error-exitcode 1 --report-api-errors no $<TARGET_FILE:${target}> --gtest_filter=${filter})
    endif()
    redop_test(${name} GPU COMMAND ${command} ${ARGN})
endfunction()
