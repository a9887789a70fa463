# The drop-in's tests, for one MPI. Their names start with <name>, and so do those of their programs.
function(test_mpi_dropin name)
    cmake_parse_arguments(PARSE_ARGV 1 ARG "" "MPI;DROPIN;MPIRUN;FORTRAN;RANDOM" "")
    set(script ${CMAKE_CURRENT_SOURCE_DIR}/programs)
    set(arguments ${ARG_MPIRUN} $<TARGET_FILE:${ARG_DROPIN}> ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${name}_)

    # These know nothing of redop, which they get by LD_PRELOAD.
    add_executable(${name}_plain plain_program.c)
    add_library(${name}_profiler MODULE profiler.c)
    add_library(${name}_fortran_helper STATIC fortran_helper.c)
    set_target_properties(${name}_fortran_helper PROPERTIES
                          PREFIX "" ARCHIVE_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
    foreach(program cases differential speed)
        add_executable(${name}_${program} ${program}.c)
    endforeach()
    foreach(program plain profiler fortran_helper cases differential speed)
        target_link_libraries(${name}_${program} PRIVATE ${ARG_MPI} redop_private)
    endforeach()

    add_executable(${name}_linked linked_program.c)
    add_executable(${name}_misordered linked_program.c)
    get_target_property(libraries ${ARG_MPI} INTERFACE_LINK_LIBRARIES)
    target_link_libraries(${name}_linked PRIVATE ${ARG_DROPIN} redop_private)
    target_link_libraries(${name}_misordered PRIVATE ${libraries} ${ARG_DROPIN} redop_private)

    add_library(${name}_harness OBJECT harness.cpp ../support/main_mpi.cpp)
    target_compile_definitions(${name}_harness PUBLIC OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
    target_link_libraries(${name}_harness PUBLIC ${ARG_DROPIN} redop_test_support ${CMAKE_DL_LIBS})
    add_executable(${name}_test host_test.cpp)
    target_link_libraries(${name}_test PRIVATE ${name}_harness)

    foreach(part settings cases sessions)
        redop_test(${name}_${part} COMMAND ${script} ${part} ${arguments})
    endforeach()
    redop_test(${name}_linking COMMAND ${script} linking ${arguments} $<TARGET_FILE:${name}_profiler>)
    redop_test(${name}_fortran COMMAND ${script} fortran ${arguments} ${ARG_FORTRAN})
    redop_test(${name}_differential COMMAND ${script} differential ${arguments} ${ARG_RANDOM})
    set_tests_properties(${name}_settings ${name}_cases ${name}_sessions ${name}_linking ${name}_fortran
                         ${name}_differential PROPERTIES PROCESSORS 4)
    set(${name}_arguments ${arguments} PARENT_SCOPE)
endfunction()

if(MPI_C_FOUND)
    get_filename_component(tools ${MPI_C_COMPILER} DIRECTORY)
    get_filename_component(compiler ${MPI_C_COMPILER} NAME)
    string(REPLACE mpicc mpifort compiler ${compiler})
    test_mpi_dropin(mpi_dropin MPI MPI::MPI_C DROPIN redop-mpi MPIRUN ${MPIEXEC_EXECUTABLE}
                    FORTRAN ${tools}/${compiler} RANDOM "2:400 5:200 9:60")
    set(script ${CMAKE_CURRENT_SOURCE_DIR}/programs)
    redop_test(mpi_dropin_ulfm COMMAND ${script} ulfm ${mpi_dropin_arguments})
    redop_test(mpi_dropin_speed SPEED COMMAND ${script} speed ${mpi_dropin_arguments})

    find_package(Python3 COMPONENTS Interpreter)
    if(Python3_FOUND)
        redop_test(mpi_dropin_mpi4py RANKS 3
                   COMMAND ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/mpi4py_test.py)
        set_tests_properties(mpi_dropin_mpi4py PROPERTIES
            ENVIRONMENT_MODIFICATION PYTHONPATH=path_list_prepend:${PROJECT_BINARY_DIR}/lib)
    endif()
endif()

foreach(ranks 1 2 8)
    redop_test(mpi_dropin_${ranks} COMMAND mpi_dropin_test RANKS ${ranks})
endforeach()
redop_test(mpi_dropin_19 RANKS 19 COMMAND mpi_dropin_test --gtest_filter=*ManyRanks*)

if(MPI_C_FOUND AND REDOP_GPU_TESTS)
    add_executable(mpi_dropin_gpu_test gpu_test.cpp)
    target_link_libraries(mpi_dropin_gpu_test PRIVATE mpi_dropin_harness redop_test_gpu)
endif()
redop_test(gpu_mpi_dropin COMMAND mpi_dropin_gpu_test --gtest_filter=-Speed.* RANKS 4 GPU COST 25 NCCL 23000)
redop_test(gpu_mpi_dropin_speed COMMAND mpi_dropin_gpu_test --gtest_filter=Speed.* RANKS 4 GPU SPEED NCCL 23000)

include(Mpich.cmake)
