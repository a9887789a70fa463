add_compile_definitions(GTEST_DONT_DEFINE_FAIL=1) # plugin/base/error.h has its own

redop_test_program(core_test SOURCES api_test.cpp jobs_test.cpp nccl_rules_test.cpp settings_test.cpp
                   ${PROJECT_SOURCE_DIR}/plugin/team/jobs.c ${PROJECT_SOURCE_DIR}/plugin/nccl/gather.c
                   ${PROJECT_SOURCE_DIR}/plugin/team/sockets.c
                   LIBRARIES redop_support redop)
add_library(nccl-env-test MODULE env_plugin.c)
target_compile_definitions(core_test PRIVATE ENV_PLUGIN="$<TARGET_FILE:nccl-env-test>")
add_dependencies(core_test nccl-env-test)
redop_test(core COMMAND core_test)

redop_test_program(plan_test SOURCES plan_test.cpp network_test.cpp LIBRARIES redop_plans redop_support redop)
redop_test(plan_shards COMMAND plan_test --gtest_filter=Plan.*)
redop_test(plan_network COMMAND plan_test --gtest_filter=Network.*)

redop_test_program(abi_test GPU SOURCES abi_test.cpp LIBRARIES redop_support redop)
redop_test(abi COMMAND abi_test)

set(objects "$<JOIN:$<TARGET_OBJECTS:redop>$<SEMICOLON>$<TARGET_OBJECTS:redop_support>,$<COMMA>>")
foreach(dropin redop-nccl redop-mpi)
    if(TARGET ${dropin})
        list(APPEND objects "$<JOIN:$<TARGET_OBJECTS:${dropin}>,$<COMMA>>")
    endif()
endforeach()
redop_test(layers COMMAND ${REDOP_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/layers.py ${objects})
