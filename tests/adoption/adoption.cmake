# The Python package, and the installation of this build.

add_executable(three_ways ${PROJECT_SOURCE_DIR}/examples/three_ways/train.c)
target_link_libraries(three_ways PRIVATE Lockstep::lockstep lockstep_flags)
add_library(step_loop MODULE ${PROJECT_SOURCE_DIR}/bench/step_loop.c)
target_link_libraries(step_loop PRIVATE Lockstep::lockstep lockstep_flags)
set_target_properties(step_loop PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_test(NAME adoption WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
  COMMAND ${LOCKSTEP_PYTHON} -m pytest ${CMAKE_CURRENT_LIST_DIR})
set(environment LOCKSTEP_PROGRAM=$<TARGET_FILE:lockstep_program> OMP_NUM_THREADS=1
  PYTHONPATH=${PROJECT_BINARY_DIR}/python)
set_tests_properties(adoption PROPERTIES LABELS e2e TIMEOUT 900 ENVIRONMENT "${environment}")
# Only a sanitized program can load a sanitized library.
if(LOCKSTEP_SANITIZE OR NOT TARGET lockstep_python OR NOT EXISTS ${LOCKSTEP_PYTHON})
  set_tests_properties(adoption PROPERTIES DISABLED ON)
endif()
