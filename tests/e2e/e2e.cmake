# The tests of the program, as its user sees it. Each e2e/test_NAME.py is the CTest test e2e.NAME.

set(LOCKSTEP_PYTHON ${PROJECT_SOURCE_DIR}/.venv/bin/python CACHE FILEPATH
  "The Python for the end-to-end tests; scripts/test installs it")

file(GLOB e2e_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/test_*.py)
foreach(source IN LISTS e2e_sources)
  string(REGEX REPLACE ".*/test_(.*)\\.py$" "e2e.\\1" name ${source})
  add_test(NAME ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
    COMMAND ${LOCKSTEP_PYTHON} -m pytest ${source})
  set_tests_properties(${name} PROPERTIES LABELS e2e TIMEOUT 900 SKIP_RETURN_CODE 77
    ENVIRONMENT "LOCKSTEP_PROGRAM=$<TARGET_FILE:lockstep_program>;LOCKSTEP_CACHE=${PROJECT_BINARY_DIR}/cache")
  if(NOT EXISTS ${LOCKSTEP_PYTHON})
    set_tests_properties(${name} PROPERTIES DISABLED ON)
  endif()
endforeach()

# TensorBoard, Chromium and Graphviz are too large to install for every run of the tests.
add_test(NAME e2e.viewers CONFIGURATIONS Long WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
  COMMAND ${LOCKSTEP_PYTHON} -m pytest ${CMAKE_CURRENT_LIST_DIR}/long_viewers.py)
set_tests_properties(e2e.viewers PROPERTIES LABELS e2e TIMEOUT 900 SKIP_RETURN_CODE 77
  ENVIRONMENT LOCKSTEP_PROGRAM=$<TARGET_FILE:lockstep_program>)

# These train full-sized models on two ranks.
set_tests_properties(e2e.examples e2e.sequence_examples e2e.shared_jobs PROPERTIES LABELS "e2e;slow" PROCESSORS 2)

# These repeat many runs, or wait for deadlines. Under sanitizers they take five minutes more.
set(lengthy across_hosts faults hangs learners pytorch_agreement resume run_folder same_bits
  sequences slurm sparse_rows strategies transformer validation)
list(TRANSFORM lengthy PREPEND e2e.)
set_tests_properties(${lengthy} PROPERTIES LABELS "e2e;lengthy")
