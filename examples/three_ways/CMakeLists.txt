# A project of its own: on an installed Lockstep, or with -DLOCKSTEP_URL=... on one that it builds.
cmake_minimum_required(VERSION 3.22)
project(ThreeWays LANGUAGES C)

if(LOCKSTEP_URL)
  include(FetchContent)
  FetchContent_Declare(Lockstep GIT_REPOSITORY ${LOCKSTEP_URL} GIT_TAG HEAD)
  FetchContent_MakeAvailable(Lockstep)
else()
  find_package(Lockstep 0.1 REQUIRED)
endif()

add_executable(train train.c)
target_link_libraries(train PRIVATE Lockstep::lockstep)
