#include <algorithm>
#include <bit>

#include "base/integers.hpp"
#include "converters/graph/queries.hpp"
#include "sdk/tools/cost/checked.hpp"
#include "sdk/tools/cost/unit.hpp"

// The formulas are those of FINN 0.7.

namespace lamina::cost {
namespace {

void checkDivides(const std::string& name, int64_t part, const std::string& side, int64_t whole) {
  if (part < 1 || whole % part != 0) {
    throw Error(name + " " + std::to_string(part) + " does not divide " + side + " " +
                std::to_string(whole));
  }
}

void checkChoice(const std::string& name, const std::string& value, const std::string& choices) {
  if (!isAmong(value, choices)) {
    throw Error(name + " '" + value + "' is none of: " + choices);
  }
}

int64_t bramBlocks(int64_t depth, int64_t width) {
  constexpr std::pair<int64_t, int64_t> kForms[] = {
      {16384, 1}, {8192, 2}, {4096, 4}, {2048, 9}, {1024, 18}};
  for (const auto& [words, bits] : kForms) {
    if (width <= bits) {
      return ceilDivide(depth, words);
    }
  }
  return depth > 512 ? ceilDivide(depth, 1024) * ceilDivide(width, 18) : ceilDivide(width, 36);
}

double efficiency(const Unit& unit, int64_t blocks, double bitsInBlock) {
  const auto bits = static_cast<double>(product(unit.weightBits, unit.width, unit.height));
  return blocks == 0 ? 1 : bits / (static_cast<double>(blocks) * bitsInBlock);
}

/// The logic of one processing element.
int64_t lutsOfElement(const Unit& unit, bool dsp) {
  const int64_t operands = unit.weightBits + unit.inputBits;
  const int64_t multipliers = dsp ? 0 : unit.simd * (2 * ceilDivide(operands, 6) - 1) * operands;
  const int64_t adders = operands * (2 * unit.simd - 1);
  const int64_t accumulator = operands + std::bit_width(static_cast<uint64_t>(unit.width - 1));
  const int64_t outputBits = unit.outputBits.value_or(0);
  if (outputBits > 62) {
    throw Error(kOverflow);
  }
  const int64_t thresholds = product((int64_t{1} << outputBits) - 1, accumulator,
                                     ceilDivide(unit.height / unit.pe, 64) + 1);
  return sum(multipliers, adders, accumulator, thresholds);
}

UnitResources resourcesOf(const Unit& unit, bool dsp) {
  const int64_t depth = unit.depth();
  const int64_t width = product(unit.pe, unit.simd, unit.weightBits);
  const bool constant = unit.memMode == "const" || unit.memMode == "internal_embedded";
  const bool decoupled = !constant && unit.memMode != "external";
  const bool small = constant && depth <= 128;
  const bool inLuts = small || (decoupled && unit.ramStyle == "distributed");
  const bool ultra = decoupled && unit.ramStyle == "ultra";

  UnitResources used;
  used.lut = sum(300, product(11, unit.pe, lutsOfElement(unit, dsp)) / 10,
                 inLuts ? product(width, ceilDivide(depth, 64)) : 0);
  if ((constant || decoupled) && !inLuts && !ultra) {
    used.bram = bramBlocks(depth, width);
  }
  if (ultra || (constant && !small)) {
    used.uram = product(ceilDivide(depth, 4096), ceilDivide(width, 72));
  }
  if (dsp) {
    used.dsp = product(unit.pe, unit.simd, ceilDivide(unit.weightBits + unit.inputBits, 48));
  }
  used.bramEfficiency = efficiency(unit, used.bram, 18432);
  used.uramEfficiency = efficiency(unit, used.uram, 294912);
  return used;
}

}  // namespace

UnitEstimate estimate(const Unit& unit) {
  checkDivides("PE", unit.pe, "MH", unit.height);
  checkDivides("SIMD", unit.simd, "MW", unit.width);
  checkChoice("mem_mode", unit.memMode,
              "const decoupled external internal_embedded internal_decoupled");
  checkChoice("ram_style", unit.ramStyle, "auto block distributed ultra");
  checkChoice("resType", unit.resType, "auto lut dsp ap_resource_lut() ap_resource_dsp()");
  const int64_t weights = unit.width * unit.height;
  // A bound on the blocks, which then cannot overflow.
  product(weights, unit.weightBits);

  UnitEstimate result{.name = unit.name,
                      .pe = unit.pe,
                      .simd = unit.simd,
                      .cycles = unit.cycles(),
                      .withDsp = resourcesOf(unit, true),
                      .withLut = resourcesOf(unit, false)};
  result.resources =
      isAmong(unit.resType, "dsp ap_resource_dsp()") ? result.withDsp : result.withLut;
  const auto bits = [](int64_t count) { return std::to_string(count) + "b"; };
  const auto [narrower, wider] = std::minmax(unit.inputBits, unit.weightBits);
  result.counts["op_mac_" + bits(narrower) + "x" + bits(wider)] = weights * unit.vectors;
  result.counts["param_weight_" + bits(unit.weightBits)] = weights;
  if (unit.outputBits) {
    result.counts["param_threshold_" + bits(unit.thresholdBits)] = unit.height;
  }
  return result;
}

}  // namespace lamina::cost
