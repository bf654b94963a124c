# C from each .proto under formats/: formats/A/B.proto is included as "formats/A/B.pb-c.h".
# It is generated while configuring, since linters read the headers without building.

find_program(PROTOC_C protoc-c REQUIRED)
set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated}/fresh)
file(GLOB schemas CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} formats/*/*.proto)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${schemas})

foreach(schema ${schemas})
  execute_process(COMMAND ${PROTOC_C} --c_out=${generated}/fresh ${schema}
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX REPLACE "proto$" "pb-c" stem ${schema})
  foreach(file ${stem}.c ${stem}.h) # what is unchanged keeps its time, and is not compiled again
    configure_file(${generated}/fresh/${file} ${generated}/${file} COPYONLY)
  endforeach()
  target_sources(lockstep_rooms PRIVATE ${generated}/${stem}.c)
  set_source_files_properties(${generated}/${stem}.c PROPERTIES COMPILE_OPTIONS -w)
endforeach()
target_include_directories(lockstep_rooms SYSTEM PUBLIC ${generated})
