lamina_component(layers)
target_link_libraries(lamina_layers
  PUBLIC lamina_weights
  PRIVATE Eigen3::Eigen nlohmann_json::nlohmann_json)

# The executor's loops, which -O2 would not vectorise.
set_property(SOURCE executor.cpp kernels/activation.cpp kernels/convolution.cpp
  APPEND PROPERTY COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O3>)
# Eigen is too slow for the tests when it is both sanitized and not optimised.
set_property(SOURCE kernels/product.cpp kernels/product_avx2.cpp
  APPEND PROPERTY COMPILE_OPTIONS $<$<BOOL:${LAMINA_SANITIZE}>:-O1>)
set_property(SOURCE kernels/product.cpp kernels/product_avx2.cpp PROPERTY SKIP_PRECOMPILE_HEADERS ON)
# kernels/product.cpp calls this one only on a processor that can run it.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set_property(SOURCE kernels/product_avx2.cpp APPEND PROPERTY COMPILE_OPTIONS -mavx2 -mfma)
endif()
