# ONNX import, against ONNX's own cases and against PyTorch. Drivers run the library for pytest.

add_executable(predict_many predict_many.c)
target_link_libraries(predict_many PRIVATE Lockstep::lockstep lockstep_flags)
set_target_properties(predict_many PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_test(NAME onnx WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
  COMMAND ${LOCKSTEP_PYTHON} -m pytest ${CMAKE_CURRENT_SOURCE_DIR})
add_test(NAME onnx.nodes_by_program CONFIGURATIONS Long WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
  COMMAND ${LOCKSTEP_PYTHON} -m pytest ${CMAKE_CURRENT_SOURCE_DIR}/long_node_cases.py)
set_tests_properties(onnx onnx.nodes_by_program PROPERTIES LABELS e2e TIMEOUT 900
  ENVIRONMENT "LOCKSTEP_PROGRAM=$<TARGET_FILE:lockstep_program>;OMP_NUM_THREADS=1")
if(NOT EXISTS ${LOCKSTEP_PYTHON})
  set_tests_properties(onnx onnx.nodes_by_program PROPERTIES DISABLED ON)
endif()
