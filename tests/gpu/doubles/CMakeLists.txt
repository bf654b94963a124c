# See doubles.h.

set(CMAKE_C_VISIBILITY_PRESET default)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

function(add_double name file_name)
  add_library(double_${name} SHARED ${ARGN})
  set_target_properties(double_${name} PROPERTIES PREFIX "" OUTPUT_NAME ${file_name} SUFFIX "")
  target_include_directories(double_${name} SYSTEM PRIVATE
    ${CUDAToolkit_INCLUDE_DIRS} ${CUDNN_INCLUDE_DIR})
  target_link_libraries(double_${name} PRIVATE lockstep_flags)
endfunction()

add_double(driver libcuda.so.1 driver.c)
add_double(runtime libcudart.so.13
  support.c streams.c memory.c kernels.c grid.c nvrtc.c cublaslt.c cudnn_plans.c cudnn_run.c)
target_link_libraries(double_runtime PRIVATE PkgConfig::libraries Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(double_runtime PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/versions.map)

if(TARGET lockstep_nccl)
  add_double(nccl libnccl.so.2 nccl.c)
  target_include_directories(double_nccl SYSTEM PRIVATE ${NCCL_INCLUDE_DIR})
  target_link_libraries(double_nccl PRIVATE double_runtime MPI::MPI_C)
endif()

# One command compiles kernels for the host: the fixed ones now, and generated ones as they come.
set(prelude ${CMAKE_CURRENT_SOURCE_DIR}/cuda_on_host.cuh)
set(on_host ${CMAKE_C_COMPILER} -std=c++17 -O1 -pipe -ffp-contract=off -fno-exceptions -fPIC
  -fvisibility=hidden -shared -nodefaultlibs -I${PROJECT_SOURCE_DIR} -include ${prelude}
  -Wl,--no-as-needed,${CMAKE_CURRENT_BINARY_DIR}/libcudart.so.13)
if(LOCKSTEP_SANITIZE)
  list(APPEND on_host -fsanitize=${LOCKSTEP_SANITIZE} -fno-sanitize-recover=all)
endif()
add_custom_command(OUTPUT fixed_on_host.so
  COMMAND ${on_host} -g -o fixed_on_host.so -x c++ ${PROJECT_SOURCE_DIR}/device/cuda/kernels/fixed.cu
  DEPENDS ${kernel_sources} ${prelude} grid.h double_runtime
  VERBATIM)
add_custom_target(double_kernels ALL DEPENDS fixed_on_host.so)

# The stamp keeps a cache from serving kernels that were compiled another way.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${prelude})
file(READ ${prelude} prelude_text)
string(SHA256 stamp "${on_host}${prelude_text}${CUDAToolkit_VERSION}")
string(SUBSTRING ${stamp} 0 7 stamp)
list(JOIN on_host "\",\"" on_host_words)
target_compile_definitions(double_runtime PRIVATE DOUBLE_FOLDER="${CMAKE_CURRENT_BINARY_DIR}"
  DOUBLE_COMPILER="${on_host_words}" DOUBLE_STAMP=0x${stamp})
