# Writes lockstep.1 from what PROGRAM says to --help, so that the two cannot differ.

# In a launcher's environment, the program would look for other ranks.
set(program env -i "LD_LIBRARY_PATH=$ENV{LD_LIBRARY_PATH}" ${PROGRAM})

function(as_roff text out)
  string(REPLACE "\\" "\\e" text "${text}")
  string(REPLACE "-" "\\-" text "${text}")
  string(REGEX REPLACE "\n([.'])" "\n\\\\&\\1" text "\n${text}")
  set(${out} ".nf${text}.fi" PARENT_SCOPE)
endfunction()

execute_process(COMMAND ${program} --help OUTPUT_VARIABLE help COMMAND_ERROR_IS_FATAL ANY)
as_roff("${help}" general)

# The help starts a line with each command.
string(REGEX MATCHALL "\n(usage:)? +(lockstep )?[a-z]+" names "${help}")
list(TRANSFORM names REPLACE ".* " "")
list(REMOVE_DUPLICATES names)
foreach(name IN LISTS names)
  execute_process(COMMAND ${program} ${name} --help
    OUTPUT_VARIABLE help RESULT_VARIABLE failed ERROR_QUIET)
  if(NOT failed)
    as_roff("${help}" section)
    string(APPEND commands ".SS ${name}\n${section}\n")
  endif()
endforeach()
configure_file(${CMAKE_CURRENT_LIST_DIR}/lockstep.1.in lockstep.1 @ONLY)
file(TOUCH lockstep.1)
