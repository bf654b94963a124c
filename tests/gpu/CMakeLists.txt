# The GPU path, checked with no GPU. docs/gpu.md says what each test shows.

add_test(NAME gpu.links COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check_links
  $<TARGET_FILE:lockstep_program> $<TARGET_FILE:lockstep>)

function(skip_tests reason)
  foreach(name IN LISTS ARGN)
    add_test(NAME gpu.${name} COMMAND ${CMAKE_COMMAND} -E echo "skipped: ${reason}")
    set_tests_properties(gpu.${name} PROPERTIES SKIP_REGULAR_EXPRESSION skipped)
  endforeach()
endfunction()

set(one_rank_tests maps kernels rows tiles strategies libraries backend choice)
if(NOT TARGET lockstep_cuda)
  skip_tests("this build has no CUDA plug-in" ${one_rank_tests} kernel_code nccl_2 nccl_3 program)
  return()
endif()

add_test(NAME gpu.kernel_code COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check_kernel_code
  ${LOCKSTEP_NVCC} ${PROJECT_SOURCE_DIR}/device/cuda/kernels/fixed.cu)
if(NOT LOCKSTEP_SANITIZE)
  add_test(NAME gpu.cpu_build COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check_cpu_build
    ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_BINARY_DIR}/cpu-build -G ${CMAKE_GENERATOR}
    -DCMAKE_C_COMPILER=${CMAKE_C_COMPILER} -DCMAKE_C_COMPILER_LAUNCHER=${CMAKE_C_COMPILER_LAUNCHER})
endif()

add_subdirectory(doubles)

# A program that links the rooms looks for the plug-ins beside itself.
foreach(folder . ..)
  foreach(name cuda nccl)
    file(RELATIVE_PATH plugin ${CMAKE_CURRENT_BINARY_DIR}/${folder} ${PROJECT_BINARY_DIR}/lockstep-${name}.so)
    file(CREATE_LINK ${plugin} ${CMAKE_CURRENT_BINARY_DIR}/${folder}/lockstep-${name}.so SYMBOLIC)
  endforeach()
endforeach()

# Plug-ins to refuse: one from another build, and one whose library is nowhere to be found.
add_library(nowhere SHARED empty_plugin.c)
set_target_properties(nowhere PROPERTIES LIBRARY_OUTPUT_DIRECTORY nowhere)
target_link_libraries(nowhere PRIVATE lockstep_flags)
foreach(name stale needy)
  add_library(lockstep-${name} MODULE empty_plugin.c ${PROJECT_SOURCE_DIR}/device/plugin/entry.c)
  set_target_properties(lockstep-${name} PROPERTIES
    PREFIX "" SKIP_BUILD_RPATH ON EXPORT_COMPILE_COMMANDS OFF)
  target_compile_definitions(lockstep-${name} PRIVATE LK_BUILD_ID="another")
  target_link_libraries(lockstep-${name} PRIVATE lockstep_flags)
endforeach()
target_link_libraries(lockstep-needy PRIVATE -Wl,--no-as-needed nowhere)

add_library(gpu_test_support STATIC support.c agreement.c)
target_link_libraries(gpu_test_support PUBLIC lockstep_test_support)

function(use_doubles test)
  set(changes ${ARGN}
    LD_LIBRARY_PATH=path_list_prepend:${CMAKE_CURRENT_BINARY_DIR}/doubles
    LOCKSTEP_CACHE=set:${CMAKE_CURRENT_BINARY_DIR}/cache
    LSAN_OPTIONS=string_append::print_suppressions=0:suppressions=${CMAKE_CURRENT_SOURCE_DIR}/leaks.supp)
  set_tests_properties(${test} PROPERTIES LABELS gpu TIMEOUT 120 ENVIRONMENT_MODIFICATION "${changes}")
endfunction()

foreach(name IN LISTS one_rank_tests ITEMS nccl)
  add_executable(test_gpu_${name} test_${name}.c)
  target_link_libraries(test_gpu_${name} PRIVATE gpu_test_support)
endforeach()
foreach(name IN LISTS one_rank_tests)
  add_test(NAME gpu.${name} COMMAND test_gpu_${name})
  use_doubles(gpu.${name})
endforeach()

# The op harness compiles some 900 kernels, so it runs only with `ctest -C Long`.
add_test(NAME gpu.ops COMMAND test_ops CONFIGURATIONS Long)
use_doubles(gpu.ops LOCKSTEP_TEST_DEVICE=set:gpu)
set_tests_properties(gpu.ops PROPERTIES TIMEOUT 900)

if(NOT TARGET lockstep_nccl)
  skip_tests("this build has no NCCL plug-in" nccl_2 nccl_3 program)
  return()
endif()
foreach(ranks 2 3)
  add_test(NAME gpu.nccl_${ranks}
    COMMAND ${PROJECT_SOURCE_DIR}/scripts/mpirun-local ${ranks} $<TARGET_FILE:test_gpu_nccl>)
  # Open MPI never frees some of its memory.
  use_doubles(gpu.nccl_${ranks} ASAN_OPTIONS=string_append::detect_leaks=0)
endforeach()

if(NOT EXISTS "${LOCKSTEP_PYTHON}")
  skip_tests("there is no Python for the tests; scripts/test installs it" program)
  return()
endif()
add_test(NAME gpu.program WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
  COMMAND ${LOCKSTEP_PYTHON} -m pytest ${CMAKE_CURRENT_SOURCE_DIR})
use_doubles(gpu.program LOCKSTEP_PROGRAM=set:$<TARGET_FILE:lockstep_program>)
set_tests_properties(gpu.program PROPERTIES LABELS "gpu;slow" TIMEOUT 600 PROCESSORS 2)

add_test(NAME gpu.graphs CONFIGURATIONS Long WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
  COMMAND ${LOCKSTEP_PYTHON} -m pytest tests/graphs/test_ops.py)
use_doubles(gpu.graphs LOCKSTEP_PROGRAM=set:$<TARGET_FILE:lockstep_program> LOCKSTEP_TEST_DEVICE=set:gpu)
set_tests_properties(gpu.graphs PROPERTIES TIMEOUT 900)
