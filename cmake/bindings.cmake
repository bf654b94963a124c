# The bindings' generated files (docs/architecture.md).

option(LOCKSTEP_BINDINGS "Generate the bindings, if Python is found" ${PROJECT_IS_TOP_LEVEL})
if(LOCKSTEP_BINDINGS)
  find_package(Python 3.11 COMPONENTS Interpreter)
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

# The package also works from the build folder, with its python/ in PYTHONPATH.
file(GLOB python_sources CONFIGURE_DEPENDS bindings/python/lockstep/*.py bindings/python/lockstep/py.typed)
file(MAKE_DIRECTORY ${python_package}/lib ${python_package}/bin)
foreach(source IN LISTS python_sources)
  cmake_path(GET source FILENAME name)
  file(CREATE_LINK ${source} ${python_package}/${name} SYMBOLIC)
endforeach()
file(CREATE_LINK ../../../liblockstep.so.0 ${python_package}/lib/liblockstep.so.0 SYMBOLIC)
file(CREATE_LINK ../../../lockstep ${python_package}/bin/lockstep SYMBOLIC)

# A wheel's package folder is the prefix of an ordinary installation, with these added.
install(FILES ${python_sources} ${python_package}/ops.py ${python_package}/_prototypes.py
  DESTINATION . COMPONENT python EXCLUDE_FROM_ALL)

# The NuGet package needs the .NET SDK, so it is made only when asked for.
lockstep_generate_binding(csharp ${PROJECT_BINARY_DIR}/csharp Ops.g.cs Native.g.cs)
add_custom_target(lockstep_nuget
  COMMAND ${CMAKE_COMMAND} -DBUILD=${PROJECT_BINARY_DIR} -DVERSION=${PROJECT_VERSION}
    -DWERROR=$<IF:$<BOOL:${LOCKSTEP_WERROR}>,true,false> -P ${PROJECT_SOURCE_DIR}/cmake/nuget.cmake
  VERBATIM)
add_dependencies(lockstep_nuget lockstep_csharp lockstep_program lockstep_man_page)
foreach(part lockstep_cuda lockstep_nccl)
  if(TARGET ${part})
    add_dependencies(lockstep_nuget ${part})
  endif()
endforeach()
