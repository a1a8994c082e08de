#include "tests/converters/harness.hpp"

namespace lamina::test::resize_test {
namespace {

constexpr const char* kModes[] = {"nearest", "linear", "cubic"};

Expr smallMap() { return input({1, 2, 6, 7}); }
Expr scaled(float height, float width, const Attributes& attributes) {
  return op("Resize", {smallMap(), {}, Floats{1, 1, height, width}}, attributes);
}
Expr sized(int64_t height, int64_t width, const Attributes& attributes) {
  return op("Resize", {smallMap(), {}, {}, Ints{1, 2, height, width}}, attributes);
}

TEST(Resize, EveryModeCoordinateAndRounding) {
  for (const char* coordinates : {"half_pixel", "pytorch_half_pixel", "half_pixel_symmetric",
                                  "asymmetric", "align_corners"}) {
    for (const Attributes& mode :
         {Attributes{},
          {{"nearest_mode", "round_prefer_ceil"}},
          {{"nearest_mode", "floor"}},
          {{"nearest_mode", "ceil"}},
          {{"mode", "linear"}},
          {{"mode", "cubic"}},
          {{"mode", "cubic"}, {"cubic_coeff_a", -0.5F}, {"exclude_outside", 1}}}) {
      const Attributes all = mode | Attributes{{"coordinate_transformation_mode", coordinates}};
      for (const Expr& y : {scaled(2, 3, all), scaled(0.5F, 0.6F, all), scaled(1.7F, 1, all),
                            scaled(1.1F, 2, all), sized(9, 4, all), sized(1, 20, all)}) {
        expectExact(y, {.opset = 19});
      }
    }
  }
}

TEST(Resize, EveryOpset) {
  const Expr x = smallMap();
  for (const char* mode : {"nearest", "linear"}) {
    for (const Floats& scales : {Floats{1, 1, 2, 2}, {1, 1, 1.5F, 3.3F}}) {
      expectExact(op("Upsample", {x}, {{"mode", mode}, {"scales", scales}}), {.opset = 7});
      expectExact(op("Upsample", {x, scales}, {{"mode", mode}}), {.opset = 9});
      expectExact(op("Resize", {x, scales}, {{"mode", mode}}), {.opset = 10});
      expectExact(op("Resize", {x, Floats{}, scales}, {{"mode", mode}}), {.opset = 11});
    }
    expectExact(op("Resize", {x, Floats{1, 1, 0.6F, 0.4F}}, {{"mode", mode}}), {.opset = 10});
  }
  for (const char* rounding : {"floor", "round_prefer_ceil"}) {
    expectExact(op("Resize", {x, Floats{}, Floats{}, Ints{1, 2, 4, 11}},
                   {{"coordinate_transformation_mode", "tf_half_pixel_for_nn"},
                    {"nearest_mode", rounding}}),
                {.opset = 11});
  }
}

TEST(Resize, UpsampleOfOpset6) {
  expectExact(op("Upsample", {smallMap()},
                 {{"mode", "bilinear"}, {"height_scale", 2.0F}, {"width_scale", 3.0F}}),
              {.opset = 6,
               .like = {scaled(
                   2, 3, {{"mode", "linear"}, {"coordinate_transformation_mode", "asymmetric"}})}});
}

TEST(Resize, Antialias) {
  for (const char* mode : {"linear", "cubic"}) {
    for (const char* coordinates :
         {"half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"}) {
      for (const int exclude : {0, 1}) {
        const Attributes all{{"mode", mode},
                             {"antialias", 1},
                             {"exclude_outside", exclude},
                             {"coordinate_transformation_mode", coordinates}};
        for (const Expr& y : {scaled(0.5F, 0.6F, all), sized(2, 12, all), sized(6, 3, all)}) {
          expectExact(y, {.opset = 18});
        }
      }
    }
  }
}

TEST(Resize, AxesAndAspectRatio) {
  for (const char* mode : kModes) {
    for (const Ints& axes : {Ints{2, 3}, {3, 2}}) {
      const Attributes common{{"mode", mode}, {"axes", axes}};
      expectExact(op("Resize", {smallMap(), {}, Floats{2, 0.5F}}, common), {.opset = 18});
      for (const char* policy : {"stretch", "not_larger", "not_smaller"}) {
        expectExact(op("Resize", {smallMap(), {}, {}, Ints{4, 10}},
                       common | Attributes{{"keep_aspect_ratio_policy", policy}}),
                    {.opset = 18});
      }
    }
  }
}

TEST(Resize, CropsAndExtrapolates) {
  for (const char* mode : kModes) {
    for (const float outside : {0.0F, 10.0F}) {
      const Attributes all{{"mode", mode},
                           {"extrapolation_value", outside},
                           {"coordinate_transformation_mode", "tf_crop_and_resize"}};
      for (const Floats& region :
           {Floats{0, 0, 0.2F, 0.3F, 1, 1, 0.9F, 0.7F}, {0, 0, -0.3F, 0.4F, 1, 1, 0.8F, 1.7F}}) {
        for (const Ints& sizes : {Ints{1, 2, 4, 9}, {1, 2, 1, 3}}) {
          expectExact(op("Resize", {smallMap(), region, {}, sizes}, all));
        }
        expectRefused(op("Resize", {smallMap(), region, {}, Ints{1, 2, 6, 4}}, all),
                      "axis 2 keeps its size");
      }
    }
  }
}

TEST(Resize, ScalesThatKeepEverySize) {
  for (const char* mode : kModes) {
    expectExact(scaled(1, 1, {{"mode", mode}}), {.mostLayers = 2});
    expectRefused(scaled(1.15F, 1.1F, {{"mode", mode}}), "keeps its size");
  }
}

TEST(Resize, OtherRanksAndAxes) {
  for (const char* mode : {"nearest", "linear"}) {
    const Attributes all{{"mode", mode}};
    expectExact(op("Resize", {input({1, 2, 5}), {}, Floats{1, 1, 2.5F}}, all));
    expectExact(op("Resize", {input({1, 4, 5, 3}), {}, Floats{1, 2, 1.5F, 1}}, all));
    expectExact(op("Resize", {input({1, 2, 3, 4, 5}), {}, Floats{1, 1, 2, 0.5F, 1.5F}}, all));
  }
  expectExact(op("Resize", {smallMap(), {}, Floats{1, 2, 1, 1}}));
  expectRefused(op("Resize", {smallMap(), {}, input({4}, "scales")}), "'scales'");
}

}  // namespace
}  // namespace lamina::test::resize_test
