# Run by pyproject.toml's build backend: builds redop, and has Pack.cmake put it in the wheel.
cmake_minimum_required(VERSION 3.22)
project(redop_wheel LANGUAGES C)

set(REDOP_ARCHITECTURES auto CACHE STRING "The GPUs whose kernels the wheel carries: 80,90, auto or none")
set(REDOP_PREBUILT "" CACHE PATH "A build folder of this checkout, to pack in place of a new build")

set(build ${REDOP_PREBUILT})
if(NOT REDOP_PREBUILT)
    # pip hides the environment's packages from the build, and PyTorch's NVRTC is among them.
    execute_process(COMMAND ${Python_EXECUTABLE} -c "import sysconfig; print(sysconfig.get_path('purelib'))"
                    OUTPUT_VARIABLE site OUTPUT_STRIP_TRAILING_WHITESPACE)
    list(APPEND CMAKE_PREFIX_PATH ${site}/nvidia/cu13 ${site}/nvidia/cuda_nvrtc)
    set(REDOP_TESTS OFF CACHE BOOL "")
    add_subdirectory(../.. redop EXCLUDE_FROM_ALL)
    add_custom_target(wheel_files ALL DEPENDS redop-products)
    set(build ${PROJECT_BINARY_DIR}/redop)
endif()

add_executable(find_launcher find_launcher.c)
target_compile_definitions(find_launcher PRIVATE _GNU_SOURCE)
install(PROGRAMS $<TARGET_FILE:find_launcher> DESTINATION ${SKBUILD_SCRIPTS_DIR} RENAME redop-run)

install(CODE "set(build [[${build}]])
              set(staging [[${PROJECT_BINARY_DIR}/staging]])
              set(architectures [[${REDOP_ARCHITECTURES}]])")
install(SCRIPT Pack.cmake)
