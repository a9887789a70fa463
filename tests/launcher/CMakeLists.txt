if(REDOP_SANITIZE) # a sanitized library cannot be preloaded into other programs
    return()
endif()
set(run ${CMAKE_CURRENT_SOURCE_DIR}/run)
list(POP_FRONT MPI_C_LIBRARIES mpi_library)
redop_test(launcher COMMAND ${run} test_command.py test_nccl.py test_mpi.py test_probes.py
           ENVIRONMENT TEST_BUILD=${PROJECT_BINARY_DIR} TEST_MPICC=$<$<BOOL:${MPI_C_FOUND}>:${MPI_C_COMPILER}>
                       TEST_MPIRUN=${MPIEXEC_EXECUTABLE} TEST_MPI_LIBRARY=${mpi_library})

set(launcher $<TARGET_FILE:redop-run>)
foreach(framework torch cupy jax)
    redop_test(gpu_launcher_${framework} GPU PROCESSES 3 COST 20
               COMMAND ${REDOP_PYTHON} ${PROJECT_SOURCE_DIR}/tests/nccl_dropin/frameworks.py ${framework} ${launcher})
endforeach()
set(engine GPU NCCL 23000 PROCESSES 4 COMMAND ${REDOP_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/engine.py)
redop_test(gpu_launcher_engine ${engine} bits ${launcher})
redop_test(gpu_launcher_engine_speed ${engine} speed ${launcher} SPEED)
