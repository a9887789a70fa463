# It links neither NCCL nor MPI, since every child of the job loads it.
add_library(redop-shim MODULE dlopen.c dlsym.c nccl_lookup.c objects.c rebind.c scopes.c slots.c witness.c)
target_link_libraries(redop-shim PRIVATE redop-nccl redop_private)
target_link_options(redop-shim PRIVATE LINKER:-z,nodelete LINKER:--disable-new-dtags)
# dlopen and dlsym have to end in a jump, in any kind of build.
set_source_files_properties(dlopen.c dlsym.c PROPERTIES COMPILE_OPTIONS "-O2;-fno-sanitize=all")

if(NOT MPI_C_FOUND)
    target_sources(redop-shim PRIVATE no_mpi.c)
    return()
endif()
set(script ${PROJECT_SOURCE_DIR}/scripts/cmake/MpiSoname.cmake)
add_custom_command(OUTPUT mpi_soname.h DEPENDS redop-bridge ${script} VERBATIM
    COMMAND ${CMAKE_COMMAND} -DOBJDUMP=${CMAKE_OBJDUMP} -DLIBRARY=$<TARGET_FILE:redop-bridge> -P ${script})
target_sources(redop-shim PRIVATE mpi_calls.c our_mpi.c mpi_soname.h)
target_include_directories(redop-shim PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_include_directories(redop-shim SYSTEM PRIVATE ${MPI_C_INCLUDE_DIRS})
add_dependencies(redop-shim redop-mpi)
