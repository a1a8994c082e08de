lamina_component(layers)
target_link_libraries(lamina_layers PUBLIC lamina_weights PRIVATE nlohmann_json::nlohmann_json)

set(kernels elementwise filters loops loops_avx2 pool)
list(TRANSFORM kernels REPLACE ".+" "kernels/\\0.cpp")
lamina_vectorise(${kernels})
# The executor says itself where a product and a sum are rounded as one.
set_property(SOURCE ${kernels} APPEND PROPERTY COMPILE_OPTIONS -ffp-contract=off)
