# The bindings' generated files (docs/architecture.md).

option(LOCKSTEP_BINDINGS "Generate the bindings, if Python is found" ${PROJECT_IS_TOP_LEVEL})
if(LOCKSTEP_BINDINGS)
  find_package(Python 3.10 COMPONENTS Interpreter)
endif()
if(NOT (LOCKSTEP_BINDINGS AND Python_FOUND))
  return()
endif()

add_executable(lockstep_print_ops bindings/generator/print_ops.c)
target_link_libraries(lockstep_print_ops PRIVATE lockstep lockstep_flags)

# Runs bindings/generator/for_LANGUAGE.py, which writes the named files into `folder`.
function(lockstep_generate_binding language folder)
  set(generator ${PROJECT_SOURCE_DIR}/bindings/generator)
  file(GLOB headers include/lockstep/*.h)
  list(TRANSFORM ARGN PREPEND ${folder}/ OUTPUT_VARIABLE files)
  add_custom_command(OUTPUT ${files}
    COMMAND ${Python_EXECUTABLE} -B ${generator}/for_${language}.py
      $<TARGET_FILE:lockstep_print_ops> ${folder}
    DEPENDS lockstep lockstep_print_ops ${generator}/for_${language}.py ${generator}/public_api.py
      ${headers}
    VERBATIM)
  add_custom_target(lockstep_${language} ALL DEPENDS ${files})
endfunction()

set(python_package ${PROJECT_BINARY_DIR}/python/lockstep)
lockstep_generate_binding(python ${python_package} ops.py _prototypes.py)
