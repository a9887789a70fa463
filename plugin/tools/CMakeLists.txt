add_executable(redop-info info.c)
add_executable(redop-compile compile.c)
add_executable(redop::compile ALIAS redop-compile)
target_link_libraries(redop-info PRIVATE redop_support redop)
target_link_libraries(redop-compile PRIVATE redop_support redop)

# It preloads what lies beside its libredop.so. RPATH, unlike RUNPATH, wins over LD_LIBRARY_PATH.
add_executable(redop-run run/environment.c run/main.c run/static_program.c)
target_link_libraries(redop-run PRIVATE redop redop_private)
target_link_options(redop-run PRIVATE LINKER:--disable-new-dtags)
add_dependencies(redop-run redop-shim)

add_library(redop_traffic STATIC traffic.c)
target_link_libraries(redop_traffic PUBLIC redop_plans redop_support)

# It is for those who work on the plans, and is not installed.
add_library(redop_model STATIC model/cost.c model/nccl_time.c)
target_link_libraries(redop_model PUBLIC redop_traffic)
add_executable(redop-model model/main.c)
target_link_libraries(redop-model PRIVATE redop_model redop)

if(MPI_C_FOUND)
    add_executable(redop-bench
        bench/collective.c bench/data.c bench/fold.c bench/machine.c bench/main.c bench/options.c
        bench/report.c bench/rival.c bench/sent.c)
    target_link_libraries(redop-bench PRIVATE redop_traffic redop_support redop MPI::MPI_C)
endif()
