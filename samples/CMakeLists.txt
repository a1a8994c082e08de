# Each sample is a test on digits.onnx. It must print what `expected` matches and exit with 0.
function(lamina_sample name expected)
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE lamina::lamina)
  # With an expression to pass by, ctest ignores the exit status, so that is printed too.
  add_test(NAME sample.${name}
    COMMAND sh -c [["$@" && echo "exited with 0"]] sh $<TARGET_FILE:${name}>
    ${CMAKE_CURRENT_SOURCE_DIR}/digits.onnx ${CMAKE_CURRENT_BINARY_DIR}/out/${name} ${ARGN})
  set_tests_properties(sample.${name} PROPERTIES
    PASS_REGULAR_EXPRESSION "${expected}.*exited with 0")
endfunction()

lamina_sample(convert_and_verify "digits.layers.json is verified")
lamina_sample(handle_refusal "find \\(NonZero\\).*converted up to logits")
lamina_sample(custom_output_layer "odd_or_even will learn 2 classes from 64 features"
  /flatten/Flatten_output_0)
lamina_sample(add_preprocessing "from_pixels.layers.json reads pixels and is verified")
lamina_sample(custom_transform "Step is refused.*with it, the layers equal the original")
