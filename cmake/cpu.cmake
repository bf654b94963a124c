# The CPU back end: its loops once per instruction set, and oneDNN where there is one.

function(lockstep_add_loops name)
  add_library(lockstep_loops_${name} OBJECT
    device/cpu/loops/loops.c device/cpu/loops/winograd.c device/cpu/loops/codec.c
    device/cpu/loops/product.c device/cpu/loops/rowwise.c device/cpu/loops/attention.c
    device/cpu/loops/conv.c)
  target_link_libraries(lockstep_loops_${name} PRIVATE lockstep_flags)
  target_compile_definitions(lockstep_loops_${name} PRIVATE
    LK_LOOPS=lk_loops_${name} LK_WINOGRAD=lk_winograd_${name} LK_CODEC=lk_codec_${name}
    LK_PRODUCT=lk_product_${name} LK_ROWWISE=lk_rowwise_${name} LK_ATTENTION=lk_attention_${name}
    LK_CONV=lk_conv_${name})
  target_compile_options(lockstep_loops_${name} PRIVATE -fwrapv -funroll-loops ${ARGN})
  target_sources(lockstep_rooms PRIVATE $<TARGET_OBJECTS:lockstep_loops_${name}>)
endfunction()

lockstep_add_loops(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  lockstep_add_loops(avx2 -mavx2 -mfma)
  lockstep_add_loops(avx512
    -mfma -mavx512f -mavx512dq -mavx512bw -mavx512vl -mprefer-vector-width=512)
endif()

# oneDNN's own package file asks for OpenCL on Debian, which the CPU engine does not need.
if(LOCKSTEP_ONEDNN)
  find_path(ONEDNN_INCLUDE_DIR dnnl.h)
  find_library(ONEDNN_LIBRARY dnnl)
endif()
if(LOCKSTEP_ONEDNN AND ONEDNN_INCLUDE_DIR AND ONEDNN_LIBRARY)
  find_package(OpenMP REQUIRED COMPONENTS C)
  file(GLOB onednn_sources CONFIGURE_DEPENDS device/cpu/onednn/*.c)
  target_sources(lockstep_rooms PRIVATE ${onednn_sources})
  target_compile_definitions(lockstep_rooms PRIVATE LK_WITH_ONEDNN)
  target_include_directories(lockstep_rooms SYSTEM PRIVATE ${ONEDNN_INCLUDE_DIR})
  target_link_libraries(lockstep_rooms PUBLIC ${ONEDNN_LIBRARY} ${OpenMP_C_LIBRARIES})
else()
  message(STATUS "No oneDNN: OpenBLAS will serve float32 too")
endif()
