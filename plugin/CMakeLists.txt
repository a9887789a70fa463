add_library(redop_private INTERFACE)
target_include_directories(redop_private INTERFACE
    ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include ${PROJECT_BINARY_DIR})
target_compile_definitions(redop_private INTERFACE _GNU_SOURCE)
target_link_libraries(redop_private INTERFACE Threads::Threads ${CMAKE_DL_LIBS} m rt)

add_library(redop_forms OBJECT ${REDOP_FORM_SOURCES} host/convert.c)
target_compile_options(redop_forms PRIVATE ${REDOP_OP_C_FLAGS})
if(REDOP_SANITIZE) # instrumented loops do not vectorise, so -O3 would only slow the build
    target_compile_options(redop_forms PRIVATE -O1)
endif()
target_link_libraries(redop_forms PRIVATE redop_private)

# What the tools and the drop-ins link a private copy of. None of it has state that they would need
# to share with libredop.so.
add_library(redop_support STATIC
    ${REDOP_GENERATED}/embedded.c
    core/cache.c core/error.c core/files.c core/library.c core/log.c core/settings.c
    host/process.c ops/map.c cuda/device.c cuda/dialect.c cuda/driver.c cuda/nvrtc.c nccl/api.c
    nccl/config.c nccl/destroy.c)
set_source_files_properties(${REDOP_GENERATED}/embedded.c PROPERTIES GENERATED ON)
add_dependencies(redop_support redop_embedded)
target_link_libraries(redop_support PUBLIC redop_private)

add_library(redop_plans STATIC
    coll/butterfly.c coll/exchange.c coll/flat.c coll/nodes.c coll/peer_plan.c coll/plan.c)
target_link_libraries(redop_plans PUBLIC redop_private)

add_library(redop SHARED
    core/last_error.c core/op.c core/registry.c core/trace.c core/types.c core/version.c
    host/fold.c host/form.c host/node.c
    cuda/chain.c cuda/fold.c cuda/general.c cuda/kernels.c cuda/order.c cuda/preload.c cuda/wanted.c
    team/heap.c team/sockets.c
    coll/collectives.c coll/comm.c coll/group.c coll/jobs.c coll/lockstep.c coll/stats.c coll/verdict.c
    nccl/agree.c nccl/bracket.c nccl/gather.c nccl/gpu_comm.c nccl/kernel_set.c nccl/messages.c
    nccl/messages_connect.c nccl/multimem.c nccl/peer.c nccl/peer_connect.c nccl/register.c nccl/scalar.c
    nccl/setup.c nccl/siblings.c nccl/watchdog.c)
add_library(redop::redop ALIAS redop)
target_include_directories(redop PUBLIC
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>)
target_link_libraries(redop PRIVATE redop_forms redop_plans redop_support)
target_link_options(redop PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-Bsymbolic LINKER:-z,nodelete)
set_target_properties(redop PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
if(REDOP_NVTX_INCLUDE)
    set_source_files_properties(core/trace.c PROPERTIES
        COMPILE_DEFINITIONS REDOP_HAS_NVTX COMPILE_OPTIONS "-isystem;${REDOP_NVTX_INCLUDE}")
endif()

add_subdirectory(team)
add_subdirectory(ops)
add_subdirectory(tools)
add_subdirectory(nccl/dropin)
add_subdirectory(mpi)
add_subdirectory(tensor)
