add_library(redop_test_support STATIC
    examples.cpp oracle.cpp oracle_bounded.cpp oracle_formats.cpp oracle_wire.cpp samples.cpp sandbox.cpp)
target_include_directories(redop_test_support PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_compile_options(redop_test_support PRIVATE -ffp-contract=off -O1) # The oracle is slow without it.
target_compile_definitions(redop_test_support PUBLIC
    REDOP_SOURCE_DIR="${PROJECT_SOURCE_DIR}" REDOP_BUILD_DIR="${PROJECT_BINARY_DIR}")
target_link_libraries(redop_test_support PUBLIC redop GTest::gtest Threads::Threads)

add_library(redop_test_main STATIC main.cpp)
target_link_libraries(redop_test_main PUBLIC redop_test_support)
if(MPI_C_FOUND)
    add_library(redop_test_main_mpi STATIC main_mpi.cpp)
    target_link_libraries(redop_test_main_mpi PUBLIC redop_test_support redop_test_mpi)
endif()
