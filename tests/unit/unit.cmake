# The CMocka tests. Each unit/test_NAME.c is a program, and the CTest test unit.NAME.

file(GLOB support_sources CONFIGURE_DEPENDS unit/support/*.c)
add_library(lockstep_test_support STATIC ${support_sources})
target_link_libraries(lockstep_test_support PUBLIC lockstep_rooms PkgConfig::cmocka)

# Further arguments are NAME=VALUE settings of the environment. Several OpenMP threads are always
# on offer, since no result may depend on them.
function(lockstep_add_unit_test name program)
  add_test(NAME unit.${name} COMMAND ${program})
  set(environment OMP_NUM_THREADS=4 ${ARGN})
  set_tests_properties(unit.${name} PROPERTIES LABELS unit TIMEOUT 300 ENVIRONMENT "${environment}")
endfunction()

file(GLOB unit_sources CONFIGURE_DEPENDS unit/test_*.c)
foreach(source IN LISTS unit_sources)
  get_filename_component(program ${source} NAME_WE)
  string(REGEX REPLACE "^test_" "" name ${program})
  add_executable(${program} ${source})
  target_link_libraries(${program} PRIVATE lockstep_test_support)
  lockstep_add_unit_test(${name} ${program})
endforeach()

file(GLOB harness_sources CONFIGURE_DEPENDS unit/ops/*.c)
add_executable(test_ops ${harness_sources})
target_link_libraries(test_ops PRIVATE lockstep_test_support)
lockstep_add_unit_test(ops test_ops)
lockstep_add_unit_test(ops.strict test_ops LOCKSTEP_TEST_DEVICE=strict)

# The narrower instruction sets, which a wide processor would otherwise never run.
foreach(name ops convolutions bands values kernels same_bits)
  lockstep_add_unit_test(${name}.baseline test_${name} LOCKSTEP_CPU_ISA=baseline)
  if(TARGET lockstep_loops_avx2)
    lockstep_add_unit_test(${name}.avx2 test_${name} LOCKSTEP_CPU_ISA=avx2 DNNL_MAX_CPU_ISA=AVX2)
  endif()
endforeach()

add_test(NAME unit.bfloat16.native COMMAND test_bfloat16 native)
set_tests_properties(unit.bfloat16.native PROPERTIES LABELS unit TIMEOUT 300 SKIP_RETURN_CODE 77)

target_compile_definitions(test_op_reference PRIVATE LK_SOURCE_FOLDER="${PROJECT_SOURCE_DIR}")
target_compile_definitions(test_cntk_models PRIVATE LK_SOURCE_FOLDER="${PROJECT_SOURCE_DIR}")

foreach(ranks 3 10)
  add_test(NAME unit.sum.${ranks}_ranks
    COMMAND ${PROJECT_SOURCE_DIR}/scripts/mpirun-local ${ranks} $<TARGET_FILE:test_sum>)
  # Open MPI never frees some of its memory.
  set_tests_properties(unit.sum.${ranks}_ranks PROPERTIES
    LABELS unit TIMEOUT 300 ENVIRONMENT ASAN_OPTIONS=detect_leaks=0)
endforeach()

add_executable(test_three_ranks unit/ranks/test_three_ranks.c)
target_link_libraries(test_three_ranks PRIVATE lockstep_test_support)
add_test(NAME unit.three_ranks
  COMMAND ${PROJECT_SOURCE_DIR}/scripts/mpirun-local 3 $<TARGET_FILE:test_three_ranks>)
set_tests_properties(unit.three_ranks PROPERTIES
  LABELS unit TIMEOUT 300 ENVIRONMENT ASAN_OPTIONS=detect_leaks=0)

foreach(name collectives trainer session data)
  add_test(NAME unit.${name}.3_ranks
    COMMAND ${PROJECT_SOURCE_DIR}/scripts/mpirun-local 3 $<TARGET_FILE:test_${name}>)
  set_tests_properties(unit.${name}.3_ranks PROPERTIES
    LABELS unit TIMEOUT 300 ENVIRONMENT ASAN_OPTIONS=detect_leaks=0)
endforeach()

# As a user builds them: on the shared library alone.
add_executable(fit_line ${PROJECT_SOURCE_DIR}/examples/fit_line.c)
target_link_libraries(fit_line PRIVATE Lockstep::lockstep lockstep_flags)
lockstep_add_unit_test(example fit_line)
set_tests_properties(unit.example PROPERTIES PASS_REGULAR_EXPRESSION "^weight 3.000, bias -1.000\n$")
add_executable(train_spiral ${PROJECT_SOURCE_DIR}/examples/train_spiral.c)
target_link_libraries(train_spiral PRIVATE Lockstep::lockstep lockstep_flags m)
lockstep_add_unit_test(example.spiral train_spiral)
set_tests_properties(unit.example.spiral PROPERTIES
  PASS_REGULAR_EXPRESSION "no validation errors after epoch [0-9]+\n$")

# The loops of convolution once more, with AVX-512's vectors made of whatever this processor has.
target_sources(test_bands PRIVATE
  ${PROJECT_SOURCE_DIR}/device/cpu/loops/conv.c ${PROJECT_SOURCE_DIR}/device/cpu/loops/winograd.c)
target_compile_definitions(test_bands PRIVATE
  LK_VECTOR_BYTES=64 LK_CONV=lk_conv_wide LK_WINOGRAD=lk_winograd_wide)
target_compile_options(test_bands PRIVATE -O1 -Wno-psabi)
