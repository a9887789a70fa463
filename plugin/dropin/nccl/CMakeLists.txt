# It must not link NCCL: that would load a copy in place of the program's own.
add_library(redop-nccl SHARED
    batch.c call.c comms.c connect.c create.c creation.c enqueue.c forward.c group.c lifecycle.c
    ops.c real.c report.c streams.c turns.c)
add_library(redop::nccl ALIAS redop-nccl)
target_link_libraries(redop-nccl PUBLIC redop PRIVATE redop_policy)
target_link_options(redop-nccl PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-z,nodelete)
set_target_properties(redop-nccl PROPERTIES
    EXPORT_NAME nccl VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
if(CMAKE_C_COMPILER_ID STREQUAL GNU AND NOT REDOP_SANITIZE) # every call passes through most of these files
    target_compile_options(redop-nccl PRIVATE -flto)
    target_link_options(redop-nccl PRIVATE -flto=auto)
endif()
