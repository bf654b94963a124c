# Packs the C# binding, with the library and its plug-ins as they are installed. It is a script:
# cmake/bindings.cmake gives it BUILD, VERSION and WERROR.

set(source ${CMAKE_CURRENT_LIST_DIR}/..)
set(staging ${BUILD}/csharp)
set(installed ${staging}/installed)
file(REMOVE_RECURSE ${installed} ${staging}/native)
foreach(component lockstep cuda)
  execute_process(
    COMMAND ${CMAKE_COMMAND} -E env DESTDIR=${installed}
      ${CMAKE_COMMAND} --install ${BUILD} --prefix / --component ${component} --strip
    OUTPUT_QUIET COMMAND_ERROR_IS_FATAL ANY)
endforeach()
file(GLOB_RECURSE libraries ${installed}/liblockstep.so.0 ${installed}/lockstep-*.so)
file(MAKE_DIRECTORY ${staging}/native)
foreach(library IN LISTS libraries) # a package has no links
  cmake_path(GET library FILENAME name)
  file(COPY_FILE ${library} ${staging}/native/${name})
endforeach()

execute_process(
  COMMAND ${source}/scripts/dotnet pack ${source}/bindings/csharp --configuration Release
    --artifacts-path ${staging} --output ${BUILD}/nuget --source ${staging}
    -p:Version=${VERSION} -p:Staging=${staging} -p:TreatWarningsAsErrors=${WERROR}
    -p:RunAnalyzers=${WERROR}
  COMMAND_ERROR_IS_FATAL ANY)
