target_sources(redop_support PRIVATE ../core/spelling.c)
target_sources(redop PRIVATE ../host/arena.c ../host/filler.c ../host/patience.c
    device.c host_comm.c letters.c link.c messages.c outbox.c scratch.c setup.c shared.c steps.c)

if(MPI_C_FOUND)
    add_library(redop-bridge MODULE bridge.c)
    target_link_libraries(redop-bridge PRIVATE redop_private MPI::MPI_C)
    add_dependencies(redop redop-bridge)
endif()

add_subdirectory(dropin)
