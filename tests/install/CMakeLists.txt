if(REDOP_SANITIZE) # a consumer would have to be sanitized too
    return()
endif()
foreach(way archive fetch_content first_build)
    redop_test(install_${way} TIMEOUT 900 COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run ${way} ${PROJECT_BINARY_DIR}
               ENVIRONMENT NCCL_INCLUDE=${REDOP_NCCL_INCLUDE} "CUDA_INCLUDE=${CUDAToolkit_BIN_DIR}/../include")
endforeach()
set_tests_properties(install_fetch_content PROPERTIES PROCESSORS 4)
