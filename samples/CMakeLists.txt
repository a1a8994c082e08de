# Each sample is run on digits.onnx as a test, and must print what `expected` matches.
function(lamina_sample name expected)
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE lamina::lamina)
  add_test(NAME sample.${name} COMMAND ${name}
    ${CMAKE_CURRENT_SOURCE_DIR}/digits.onnx ${CMAKE_CURRENT_BINARY_DIR}/out/${name} ${ARGN})
  # With an expression to pass by, ctest ignores the exit status that a sanitizer sets.
  set_tests_properties(sample.${name} PROPERTIES PASS_REGULAR_EXPRESSION "${expected}"
    FAIL_REGULAR_EXPRESSION "Sanitizer")
endfunction()

lamina_sample(convert_and_verify "digits.layers.json is verified")
lamina_sample(handle_refusal "find \\(NonZero\\).*converted up to logits")
lamina_sample(custom_output_layer "odd_or_even will learn 2 classes from 64 features"
  /flatten/Flatten_output_0)
lamina_sample(add_preprocessing "from_pixels.layers.json reads pixels and is verified")
lamina_sample(custom_transform "Step is refused.*with it, the layers equal the original")
