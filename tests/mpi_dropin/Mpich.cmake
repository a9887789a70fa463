# The drop-in's tests again on MPICH, where that is installed beside Open MPI under Debian's names.
# Only the bridge, the drop-in and the test programs are built a second time.
find_program(REDOP_MPICH_RUN mpirun.mpich)
find_program(REDOP_MPICH_FORTRAN mpifort.mpich)
find_library(REDOP_MPICH_LIBRARY mpich)
find_path(REDOP_MPICH_INCLUDE mpi_proto.h PATH_SUFFIXES mpich)
if(NOT (REDOP_MPICH_RUN AND REDOP_MPICH_LIBRARY AND REDOP_MPICH_INCLUDE AND MPI_C_LIBRARIES MATCHES openmpi)
   OR REDOP_SANITIZE)
    redop_test(mpich_dropin COMMAND mpich_dropin_test)
    return()
endif()

set(CMAKE_EXPORT_COMPILE_COMMANDS OFF) # or clang-tidy would check each file twice
add_library(mpich INTERFACE)
target_include_directories(mpich SYSTEM INTERFACE ${REDOP_MPICH_INCLUDE})
target_link_libraries(mpich INTERFACE ${REDOP_MPICH_LIBRARY})

# libredop.so loads the bridge that is beside it, so this folder has a copy of it.
set(folder ${PROJECT_BINARY_DIR}/tests/mpich)
add_library(mpich_bridge MODULE ${PROJECT_SOURCE_DIR}/plugin/mpi/bridge.c)
target_link_libraries(mpich_bridge PRIVATE redop_private mpich)
set_target_properties(mpich_bridge PROPERTIES OUTPUT_NAME redop-bridge LIBRARY_OUTPUT_DIRECTORY ${folder})
set(copy ${folder}/libredop.so.${PROJECT_VERSION_MAJOR})
add_custom_command(OUTPUT ${copy} COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:redop> ${copy} DEPENDS redop)
add_custom_target(mpich_copy DEPENDS ${copy})

set(CMAKE_BUILD_RPATH ${folder})
redop_add_mpi_dropin(redop-mpich mpich)
set_target_properties(redop-mpich PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${folder})
add_dependencies(redop-mpich mpich_bridge mpich_copy)

# MPICH never gives up its core, so ranks that outnumber cores are slow, and get few calls.
test_mpi_dropin(mpich_dropin MPI mpich DROPIN redop-mpich MPIRUN ${REDOP_MPICH_RUN}
                FORTRAN ${REDOP_MPICH_FORTRAN} RANDOM "2:400 3:60")
set(MPIEXEC_EXECUTABLE ${REDOP_MPICH_RUN})
redop_test(mpich_dropin_2 COMMAND mpich_dropin_test RANKS 2)

redop_test(mpich_under_open_mpi_build COMMAND ${script} other_mpi ${mpich_dropin_arguments} $<TARGET_FILE:redop-mpi>)
redop_test(open_mpi_under_mpich_build COMMAND ${script} other_mpi ${mpi_dropin_arguments} $<TARGET_FILE:redop-mpich>)
