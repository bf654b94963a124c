cmake_minimum_required(VERSION 3.22)
project(Lockstep VERSION 0.1.0 LANGUAGES C
  DESCRIPTION "Data-parallel training with the same bits on any number of ranks")

option(LOCKSTEP_WERROR "Treat compiler warnings as errors" OFF)
option(LOCKSTEP_ONEDNN "Use oneDNN, if it is found" ON)
option(LOCKSTEP_TESTS "Build the tests, if CMocka is found" ${PROJECT_IS_TOP_LEVEL})
set(LOCKSTEP_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
elseif(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES) # that of another project stays unset
  string(APPEND CMAKE_C_FLAGS " ${CMAKE_C_FLAGS_RELEASE}")
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_package(Threads REQUIRED)
find_package(MPI REQUIRED COMPONENTS C)
find_package(ZLIB REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(libraries REQUIRED IMPORTED_TARGET yaml-0.1 jansson libxxhash openblas
  hwloc>=2.5 libprotobuf-c libjpeg libpng libzip libarchive expat)

# How all C of the project is compiled.
add_library(lockstep_flags INTERFACE)
target_include_directories(lockstep_flags INTERFACE ${PROJECT_SOURCE_DIR} include)
target_compile_definitions(lockstep_flags INTERFACE _GNU_SOURCE LK_VERSION="${PROJECT_VERSION}")
set(c_flags
  -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wstrict-prototypes -Wmissing-prototypes
  -Wformat=2 -Wno-format-nonliteral -Wno-missing-field-initializers -Wvla
  # The compiler may not choose where to round. The next three let loops vectorise, bits unchanged.
  -ffp-contract=off -fno-math-errno -fno-trapping-math -fopenmp-simd)
if(LOCKSTEP_WERROR)
  list(APPEND c_flags -Werror)
endif()
if(LOCKSTEP_SANITIZE)
  list(APPEND c_flags -fsanitize=${LOCKSTEP_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  target_link_options(lockstep_flags INTERFACE -fsanitize=${LOCKSTEP_SANITIZE})
endif()
target_compile_options(lockstep_flags INTERFACE "$<$<COMPILE_LANGUAGE:C>:${c_flags}>")

# The rooms, with their private symbols in reach: unit tests link this.
set(room_patterns
  base device device/cpu device/strict graph graph/ops graph/passes graph/run formats formats/*
  learners comm distributed readers readers/* train job)
list(TRANSFORM room_patterns APPEND /*.c)
file(GLOB room_sources CONFIGURE_DEPENDS ${room_patterns})
add_library(lockstep_rooms STATIC ${room_sources})
target_link_libraries(lockstep_rooms PUBLIC
  lockstep_flags PkgConfig::libraries MPI::MPI_C ZLIB::ZLIB Threads::Threads m ${CMAKE_DL_LIBS})
include(cmake/protobuf.cmake)
include(cmake/cpu.cmake)
include(cmake/cuda.cmake)

add_library(lockstep SHARED $<TARGET_OBJECTS:lockstep_rooms>)
target_link_options(lockstep PRIVATE LINKER:--build-id) # by which ranks compare their builds
add_library(Lockstep::lockstep ALIAS lockstep)
target_link_libraries(lockstep PRIVATE lockstep_rooms)
target_include_directories(lockstep PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
set_target_properties(lockstep PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)

file(GLOB program_sources CONFIGURE_DEPENDS launch/*.c)
add_executable(lockstep_program ${program_sources})
target_link_libraries(lockstep_program PRIVATE lockstep lockstep_flags)
set_target_properties(lockstep_program PROPERTIES OUTPUT_NAME lockstep)

include(cmake/bindings.cmake)
include(cmake/install.cmake)

if(LOCKSTEP_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
