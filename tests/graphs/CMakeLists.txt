# Graphs with dynamic axes, through the C API, against PyTorch. A driver runs them for pytest.

add_executable(graph_driver driver.c)
target_link_libraries(graph_driver PRIVATE lockstep_rooms)
set_target_properties(graph_driver PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_test(NAME graphs WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
  COMMAND ${LOCKSTEP_PYTHON} -m pytest ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(graphs PROPERTIES LABELS unit TIMEOUT 900
  ENVIRONMENT "LOCKSTEP_PROGRAM=$<TARGET_FILE:lockstep_program>;OMP_NUM_THREADS=1")
if(NOT EXISTS ${LOCKSTEP_PYTHON})
  set_tests_properties(graphs PROPERTIES DISABLED ON)
endif()

# As a user builds them, for the tests in e2e/.
foreach(example pronounce char_transformer)
  add_executable(${example} ${PROJECT_SOURCE_DIR}/examples/${example}.c)
  target_link_libraries(${example} PRIVATE Lockstep::lockstep lockstep_flags m)
  set_target_properties(${example} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endforeach()

add_library(huber_plugin MODULE ${PROJECT_SOURCE_DIR}/examples/huber_plugin.c)
target_link_libraries(huber_plugin PRIVATE Lockstep::lockstep lockstep_flags)
set_target_properties(huber_plugin PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_executable(fine_tune ${PROJECT_SOURCE_DIR}/examples/fine_tune.c)
target_link_libraries(fine_tune PRIVATE Lockstep::lockstep lockstep_flags m)
lockstep_add_unit_test(example.fine_tune fine_tune)
set_tests_properties(unit.example.fine_tune PROPERTIES
  PASS_REGULAR_EXPRESSION "errors: [0-4]\\.[0-9]% of slices, then [0-4]\\.[0-9]% of parities; the trunk is unchanged\n$")

# A benchmark, which as a test only has to end with the right result.
add_executable(chain ${PROJECT_SOURCE_DIR}/bench/chain.c)
target_link_libraries(chain PRIVATE Lockstep::lockstep lockstep_flags m)
set_target_properties(chain PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_test(NAME unit.chain COMMAND chain chain.safetensors 100000)
set_tests_properties(unit.chain PROPERTIES LABELS "unit;slow" TIMEOUT 300)
