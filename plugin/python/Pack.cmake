# Installs `build` into `staging`, and copies what runs into the package, with compiled kernels.
cmake_policy(VERSION 3.22)
set(package ${CMAKE_INSTALL_PREFIX}/redop)
execute_process(COMMAND ${CMAKE_COMMAND} --install ${build} --prefix ${staging}
                OUTPUT_QUIET COMMAND_ERROR_IS_FATAL ANY)

# A wheel holds no links, so each library goes in once, under the name that it is loaded by.
file(MAKE_DIRECTORY ${package})
file(GLOB_RECURSE files ${staging}/*)
foreach(file IN LISTS files)
    cmake_path(GET file FILENAME name)
    if(name MATCHES "^(libredop.*\\.so\\.[0-9]+|libredop-(shim|bridge)\\.so|redop-(run|info|compile))$")
        file(REAL_PATH ${file} file)
        file(COPY_FILE ${file} ${package}/${name})
    elseif(name STREQUAL redop_mpi.py)
        file(COPY_FILE ${file} ${CMAKE_INSTALL_PREFIX}/${name})
    endif()
endforeach()

function(ask result option)
    execute_process(COMMAND ${package}/redop-info ${option} OUTPUT_VARIABLE answer
                    OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
    set(${result} ${answer} PARENT_SCOPE)
endfunction()

ask(nvrtc --nvrtc-version)
if(architectures STREQUAL none OR (architectures STREQUAL auto AND nvrtc EQUAL 0))
    message(STATUS "The wheel has no kernels: they will be compiled at run time")
    return()
endif()
if(architectures STREQUAL auto)
    ask(gpus --gpu-count)
    set(architectures native)
    if(gpus EQUAL 0)
        set(architectures 80,90,100)
    endif()
endif()
string(REPLACE ";" "," architectures "${architectures}")
math(EXPR major "${nvrtc} / 1000")
message(STATUS "Compiling the common kernels for these GPUs: ${architectures}")
execute_process(COMMAND ${package}/redop-compile --common --architectures ${architectures}
                        --cache ${package}/redop-kernels/cuda${major} COMMAND_ERROR_IS_FATAL ANY)
