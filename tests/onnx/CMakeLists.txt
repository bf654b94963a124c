# ONNX import, against ONNX's own cases and against PyTorch. A driver runs the library for pytest.

add_executable(predict_many predict_many.c)
target_link_libraries(predict_many PRIVATE Lockstep::lockstep lockstep_flags)
add_executable(onnx_ops onnx_ops.c)
target_link_libraries(onnx_ops PRIVATE lockstep_rooms)
set_target_properties(predict_many onnx_ops PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

function(lockstep_add_onnx_test name source)
  add_test(NAME ${name} ${ARGN} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
    COMMAND ${LOCKSTEP_PYTHON} -m pytest ${CMAKE_CURRENT_SOURCE_DIR}/${source})
  set_tests_properties(${name} PROPERTIES LABELS e2e TIMEOUT 1800
    ENVIRONMENT "LOCKSTEP_PROGRAM=$<TARGET_FILE:lockstep_program>;OMP_NUM_THREADS=1")
  if(NOT EXISTS ${LOCKSTEP_PYTHON})
    set_tests_properties(${name} PROPERTIES DISABLED ON)
  endif()
endfunction()

lockstep_add_onnx_test(onnx.import "")
lockstep_add_onnx_test(onnx.node_cases_by_program long_node_cases.py CONFIGURATIONS Long)
lockstep_add_onnx_test(onnx.pretrained long_pretrained.py CONFIGURATIONS Long)
set_tests_properties(onnx.pretrained PROPERTIES SKIP_REGULAR_EXPRESSION "SKIPPED")
