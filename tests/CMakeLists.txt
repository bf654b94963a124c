include(fuzz/fuzz.cmake)
include(e2e/e2e.cmake)
include(adoption/adoption.cmake)

pkg_check_modules(cmocka IMPORTED_TARGET cmocka)
if(NOT cmocka_FOUND)
  message(STATUS "No CMocka: the tests are not built")
  return()
endif()

include(unit/unit.cmake)
add_subdirectory(gpu)
add_subdirectory(graphs)
add_subdirectory(onnx)
