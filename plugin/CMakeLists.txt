add_library(redop_private INTERFACE)
target_include_directories(redop_private INTERFACE
    ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include ${PROJECT_BINARY_DIR})
target_compile_definitions(redop_private INTERFACE _GNU_SOURCE)
target_link_libraries(redop_private INTERFACE Threads::Threads ${CMAKE_DL_LIBS} m rt)

add_library(redop_forms OBJECT ${REDOP_FORM_SOURCES} cpu/convert.c)
target_compile_options(redop_forms PRIVATE ${REDOP_OP_C_FLAGS})
if(REDOP_SANITIZE) # instrumented loops do not vectorise, so -O3 would only slow the build
    target_compile_options(redop_forms PRIVATE -O1)
endif()
target_link_libraries(redop_forms PRIVATE redop_private)

# The part of libredop.so that the tools and the tests use inside too. A program keeps its copy to
# itself, or a drop-in would bind to that.
set(support_sources
    base/cache.c base/error.c base/files.c base/library.c base/log.c base/process.c base/settings.c
    base/spelling.c handle/map.c op/text.c cuda/device.c cuda/dialect.c cuda/driver.c cuda/nvrtc.c nccl/api.c
    nccl/config.c nccl/destroy.c nccl/settings.c team/machine.c team/nvml.c team/topology.c
    team/topology_file.c)
add_library(redop_support STATIC ${REDOP_GENERATED}/embedded.c ${support_sources})
set_source_files_properties(${REDOP_GENERATED}/embedded.c PROPERTIES GENERATED ON)
add_dependencies(redop_support redop_embedded)
target_link_libraries(redop_support PUBLIC redop_private)
target_link_options(redop_support INTERFACE
    "$<$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>:LINKER:--exclude-libs=libredop_support.a>")

file(GLOB plan_sources CONFIGURE_DEPENDS plan/*.c)
add_library(redop_plans STATIC ${plan_sources})
target_link_libraries(redop_plans PUBLIC redop_private)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
     base/*.c op/*.c cpu/*.c cuda/*.c handle/*.c nccl/*.c team/*.c transport/*.c comm/*.c tensor/*.c
     exact/*.c)
list(REMOVE_ITEM sources cpu/convert.c ${support_sources})
add_library(redop SHARED ${sources})
add_library(redop::redop ALIAS redop)
target_include_directories(redop PUBLIC
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>)
target_link_libraries(redop PRIVATE redop_forms redop_plans redop_support)
configure_file(exports.map.in exports.map @ONLY)
target_link_options(redop PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/exports.map LINKER:-Bsymbolic LINKER:-z,nodelete)
set_target_properties(redop PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
set_source_files_properties(cpu/wire.c exact/blocks.c exact/host.c PROPERTIES COMPILE_OPTIONS "${REDOP_OP_C_FLAGS}")
if(REDOP_NVTX_INCLUDE)
    set_source_files_properties(base/trace.c PROPERTIES
        COMPILE_DEFINITIONS REDOP_HAS_NVTX COMPILE_OPTIONS "-isystem;${REDOP_NVTX_INCLUDE}")
endif()

if(MPI_C_FOUND)
    add_library(redop-bridge MODULE mpi/bridge.c)
    target_link_libraries(redop-bridge PRIVATE redop_private MPI::MPI_C)
    add_dependencies(redop redop-bridge)
endif()

add_subdirectory(tools)
add_library(redop_policy STATIC dropin/common/policy.c)
target_link_libraries(redop_policy PUBLIC redop_private)
add_subdirectory(dropin/nccl)
add_subdirectory(dropin/mpi)
add_subdirectory(dropin/run)
