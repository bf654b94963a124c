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

# As a user builds it, for e2e/test_sequence_examples.py.
add_executable(pronounce ${PROJECT_SOURCE_DIR}/examples/pronounce.c)
target_link_libraries(pronounce PRIVATE Lockstep::lockstep lockstep_flags)
set_target_properties(pronounce PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
