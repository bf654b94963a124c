# The private plug-ins, lockstep-cuda.so and lockstep-nccl.so, where their libraries are found.
# Nothing else in the project links a CUDA library.

option(LOCKSTEP_CUDA "Build the GPU plug-ins, if CUDA 13 and cuDNN 9 are found" ON)
set(LOCKSTEP_CUDA_ARCHITECTURES "80;90" CACHE STRING
  "GPUs to compile for, oldest first; later ones compile the oldest's PTX when they load it")

# A plug-in and the library share structures and formulas, so their id is a hash of those headers.
file(GLOB shared_headers CONFIGURE_DEPENDS
  include/lockstep/status.h include/lockstep/types.h base/*.h device/*.h
  device/cuda/table.h comm/transport.h comm/nccl/table.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${shared_headers})
set(build_id ${PROJECT_VERSION})
foreach(header IN LISTS shared_headers)
  file(SHA256 ${header} header_hash)
  string(SHA256 build_id ${build_id}${header_hash})
endforeach()
set_property(SOURCE device/plugin.c device/plugin/entry.c
  APPEND PROPERTY COMPILE_DEFINITIONS LK_BUILD_ID="${build_id}")

if(LOCKSTEP_CUDA)
  find_package(CUDAToolkit 13 QUIET)
endif()
if(LOCKSTEP_CUDA AND CUDAToolkit_FOUND)
  find_path(CUDNN_INCLUDE_DIR cudnn_graph.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
  find_library(CUDNN_LIBRARY NAMES cudnn libcudnn.so.9 HINTS ${CUDAToolkit_LIBRARY_DIR})
  find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
  find_library(NCCL_LIBRARY NAMES nccl libnccl.so.2 HINTS ${CUDAToolkit_LIBRARY_DIR})
endif()
if(NOT (LOCKSTEP_CUDA AND CUDAToolkit_FOUND AND CUDNN_INCLUDE_DIR AND CUDNN_LIBRARY))
  message(STATUS "No CUDA 13 with cuDNN 9: the GPU plug-ins are not built")
  return()
endif()

add_library(lockstep_plugin_entry OBJECT device/plugin/entry.c)
target_link_libraries(lockstep_plugin_entry PRIVATE lockstep_flags)

# clang-tidy already sees these among the rooms, and misreads va_list in a file that it sees twice.
add_library(lockstep_plugin_base OBJECT
  base/file.c base/hash.c base/memory.c base/text.c base/wait.c device/arrays.c device/map.c device/value.c)
set_target_properties(lockstep_plugin_base PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)
target_link_libraries(lockstep_plugin_base PUBLIC lockstep_flags PkgConfig::xxhash Threads::Threads m)

function(lockstep_add_plugin name)
  add_library(lockstep_${name} MODULE ${ARGN})
  target_link_libraries(lockstep_${name} PRIVATE lockstep_plugin_entry lockstep_plugin_base)
  set_target_properties(lockstep_${name} PROPERTIES
    PREFIX "" OUTPUT_NAME lockstep-${name} INSTALL_RPATH_USE_LINK_PATH ON)
  # With a RUNPATH, unlike an RPATH, LD_LIBRARY_PATH can still say where the libraries are.
  target_link_options(lockstep_${name} PRIVATE LINKER:--enable-new-dtags)
  if(NOT LOCKSTEP_SANITIZE)
    target_link_options(lockstep_${name} PRIVATE LINKER:--no-undefined)
  endif()
endfunction()

# nvcc only makes a fatbin, which the plug-in loads as it loads NVRTC's cubins. So the host's side
# is all C, and has one way to launch a kernel.
set(LOCKSTEP_NVCC ${CUDAToolkit_NVCC_EXECUTABLE} -I${PROJECT_SOURCE_DIR} -std=c++17
  --fmad=false --ftz=false --prec-div=true --prec-sqrt=true)
if(LOCKSTEP_WERROR)
  list(APPEND LOCKSTEP_NVCC --Werror=all-warnings)
endif()
list(GET LOCKSTEP_CUDA_ARCHITECTURES 0 oldest_architecture)
set(gpu_code -gencode=arch=compute_${oldest_architecture},code=compute_${oldest_architecture})
foreach(architecture IN LISTS LOCKSTEP_CUDA_ARCHITECTURES)
  list(APPEND gpu_code -gencode=arch=compute_${architecture},code=sm_${architecture})
endforeach()
file(GLOB kernel_sources CONFIGURE_DEPENDS
  device/cuda/kernels/* device/attention.h device/rowwise.h device/formulas.h device/link.h device/codec*.h device/row_term.h
  base/philox.h)
set(fatbin ${PROJECT_BINARY_DIR}/fixed.fatbin)
add_custom_command(OUTPUT ${fatbin}
  COMMAND ${LOCKSTEP_NVCC} ${gpu_code} -fatbin -o ${fatbin}
    ${PROJECT_SOURCE_DIR}/device/cuda/kernels/fixed.cu
  DEPENDS ${kernel_sources}
  COMMENT "Building the fixed CUDA kernels"
  VERBATIM)
set_source_files_properties(device/cuda/embedded.c PROPERTIES
  OBJECT_DEPENDS "${fatbin};${kernel_sources}"
  COMPILE_DEFINITIONS "LK_FATBIN=\"${fatbin}\";LK_SOURCE_FOLDER=\"${PROJECT_SOURCE_DIR}\"")

file(GLOB cuda_sources CONFIGURE_DEPENDS device/cuda/*.c)
lockstep_add_plugin(cuda ${cuda_sources})
target_compile_definitions(lockstep_cuda PRIVATE LK_OLDEST_ARCHITECTURE=${oldest_architecture})
target_include_directories(lockstep_cuda SYSTEM PRIVATE ${CUDNN_INCLUDE_DIR})
# The runtime comes first: its test double also stands in for some calls of the others.
target_link_libraries(lockstep_cuda PRIVATE
  ${CUDA_cudart_LIBRARY} ${CUDA_cublasLt_LIBRARY} ${CUDA_nvrtc_LIBRARY} ${CUDNN_LIBRARY}
  ${CMAKE_DL_LIBS})
target_include_directories(lockstep_cuda SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})

if(NOT (NCCL_INCLUDE_DIR AND NCCL_LIBRARY))
  message(STATUS "No NCCL: GPUs will exchange gradients through MPI")
  return()
endif()
lockstep_add_plugin(nccl comm/nccl/calls.c)
target_include_directories(lockstep_nccl SYSTEM PRIVATE ${NCCL_INCLUDE_DIR} ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(lockstep_nccl PRIVATE ${NCCL_LIBRARY})
