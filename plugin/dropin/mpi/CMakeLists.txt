if(NOT MPI_C_FOUND)
    return()
endif()

# The ops of Fortran's pairs, compiled now, so that no job needs a compiler for them.
set(ops ${CMAKE_CURRENT_SOURCE_DIR}/ops/mpi_minloc.c ${CMAKE_CURRENT_SOURCE_DIR}/ops/mpi_maxloc.c)
add_custom_command(OUTPUT pair_ops.c COMMAND redop-compile --plugin pair_ops.c --types f32,f64 ${ops}
                   DEPENDS redop-compile redop ${ops} VERBATIM)
add_library(redop_pair_ops OBJECT ${CMAKE_CURRENT_BINARY_DIR}/pair_ops.c)
target_link_libraries(redop_pair_ops PRIVATE redop_private)

# redop_add_mpi_dropin(<target> <MPI's target>). The tests build it for a second MPI too.
function(redop_add_mpi_dropin target mpi)
    set(here ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
    set(sources agree.c blocking.c channel.c comms.c datatypes.c entry.c errors.c forward.c gathered.c job.c
        local.c nonblocking.c real.c reducers.c requests.c route.c share.c shortcut.c staging.c started.c state.c
        stepped.c symbols.c)
    list(TRANSFORM sources PREPEND ${here}/)
    add_library(${target} SHARED ${sources})
    target_link_libraries(${target} PRIVATE redop_pair_ops redop_policy PUBLIC redop ${mpi})
    target_link_options(${target} PRIVATE LINKER:--version-script=${here}/exports.map LINKER:-z,nodelete)
endfunction()

redop_add_mpi_dropin(redop-mpi MPI::MPI_C)
add_library(redop::mpi ALIAS redop-mpi)
set_target_properties(redop-mpi PROPERTIES
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR} EXPORT_NAME mpi)

# It finds the library beside itself.
configure_file(redop_mpi.py ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/redop_mpi.py COPYONLY)
