redop_test_program(host_fold_test SOURCES suite.cpp wire.cpp host.cpp)
foreach(isa portable avx2 avx512)
    redop_test(fold_host_${isa} COMMAND host_fold_test ENVIRONMENT REDOP_CPU_ISA=${isa})
endforeach()

redop_test_program(gpu_fold_test GPU SOURCES suite.cpp wire.cpp device.cpp)
redop_test(gpu_fold GPU COMMAND gpu_fold_test)
redop_memcheck(gpu_fold_memcheck gpu_fold_test *.AnyNumber*:*.EveryCount*:*.UsersOps:*.KnownCases:Wire.ABlocks* COST 20)
