# Each fuzz/NAME.c is the program fuzz_NAME: the CTest test fuzz.NAME, or in the build of
# scripts/fuzz a target of libFuzzer.

set(driver mutate)
if(LOCKSTEP_SANITIZE MATCHES fuzzer)
  set(driver libfuzzer)
endif()
add_library(lockstep_fuzz OBJECT fuzz/harness/fuzz.c fuzz/harness/${driver}.c)
target_link_libraries(lockstep_fuzz PUBLIC lockstep_rooms)
target_compile_definitions(lockstep_fuzz PUBLIC LK_SOURCE_FOLDER="${PROJECT_SOURCE_DIR}")

file(GLOB fuzz_sources CONFIGURE_DEPENDS fuzz/*.c)
foreach(source IN LISTS fuzz_sources)
  get_filename_component(name ${source} NAME_WE)
  add_executable(fuzz_${name} ${source})
  target_link_libraries(fuzz_${name} PRIVATE lockstep_fuzz)
  if(driver STREQUAL libfuzzer)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_test(NAME fuzz.${name} COMMAND fuzz_${name})
    set_tests_properties(fuzz.${name} PROPERTIES LABELS fuzz TIMEOUT 300)
  endif()
endforeach()
