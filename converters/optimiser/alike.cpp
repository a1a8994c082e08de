#include "converters/optimiser/alike.hpp"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <string_view>
#include <unordered_map>
#include "base/name_table.hpp"
#include "converters/lowering/size_limits.hpp"

namespace lamina {
namespace {

/// Stacked constants are held in memory, and beside a larger one a layer's own price is nothing.
constexpr int64_t kMostStacked = 1 << 18;

bool mayStack(const Program& program, const Instruction& reader, const Instruction& constant) {
  const Learned learned = program.sourceOf(reader).learned;
  return constant.size() <= kMostStacked && !reader.is<op::LookUp, op::Scatter>() &&
         (learned == Learned::Nothing || learned == Learned::Own || reader.is<op::Recurrence>());
}

/// For two instructions of one form.
bool canBeOne(const Program& program, const Instruction& a, const Instruction& b) {
  for (size_t i = 0; i < a.operands.size(); ++i) {
    const Instruction& operand = program.operandOf(a, i);
    // Weights that only happen to be equal are trained apart.
    if (operand.is<op::Constant>() && !mayStack(program, a, operand) &&
        (program.sourceOf(a).learned == Learned::Own ||
         operand.operation != program.operandOf(b, i).operation)) {
      return false;
    }
  }
  const bool listsMayDiffer =
      a.is<op::Encode, op::BatchNorm>() ||
      (plainSelectionOf(a) != nullptr && plainSelectionOf(b) != nullptr) ||
      (a.is<op::Trees>() && a.as<op::Trees>()->takesMaxima == b.as<op::Trees>()->takesMaxima);
  return a.approximate == b.approximate &&
         program.sourceOf(a).learned == program.sourceOf(b).learned &&
         (listsMayDiffer || a.operation == b.operation);
}

struct FormHash {
  size_t operator()(const Shape& form) const {
    return std::accumulate(form.begin(), form.end(), size_t{0},
                           [](size_t hash, int64_t n) { return hash * 1'000'003 + n; });
  }
};

/// A form is an operation's name with its result's type and the forms of its operands. Later ones
/// have higher numbers.
std::vector<Alike> byForm(const Program& program) {
  std::unordered_map<Shape, int64_t, FormHash> forms;
  std::vector<int64_t> formOf(program.size());
  std::vector<Alike> all;
  for (TermId id = 0; id < program.size(); ++id) {
    const Instruction& own = program[id];
    Shape form{static_cast<int64_t>(std::hash<std::string_view>{}(signatureOf(own.operation).name)),
               static_cast<int64_t>(own.type), std::ssize(own.shape)};
    form.insert(form.end(), own.shape.begin(), own.shape.end());
    for (const TermId operand : own.operands) {
      form.push_back(formOf[operand]);
    }
    formOf[id] = forms.try_emplace(std::move(form), all.size()).first->second;
    all.resize(forms.size());
    all[formOf[id]].push_back(id);
  }
  return all;
}

/// How many layers each instruction has taken, if those of a node share its layers evenly.
std::vector<double> layersByInstruction(const Program& program, std::span<const Layer> layers) {
  NameTable<double> byNode;
  for (const Layer& layer : layers) {
    for (const std::string& node : layer.nodes) {
      byNode[node] += 1.0 / static_cast<double>(layer.nodes.size());
    }
  }
  auto working = std::views::iota(0, program.size()) | std::views::filter([&](TermId id) {
                   return !program[id].operands.empty() && !program[id].is<op::Reshape>();
                 });
  const auto nodeOf = [&](TermId id) -> const std::string& {
    return program.sourceOf(program[id]).nodes.front();
  };
  NameTable<double> sharers;
  std::ranges::for_each(working, [&](TermId id) { ++sharers[nodeOf(id)]; });
  std::vector<double> taken(program.size());
  std::ranges::for_each(working,
                        [&](TermId id) { taken[id] = byNode[nodeOf(id)] / sharers[nodeOf(id)]; });
  return taken;
}

}  // namespace

const std::pair<const int64_t, AxisMatrix>* plainSelectionOf(const Instruction& instruction) {
  const auto* map = instruction.as<op::Map>();
  if (map == nullptr || !instruction.has(op::Moves) || map->matrices.size() != 1) {
    return nullptr;
  }
  const AxisMatrix& matrix = map->matrices.begin()->second;
  const auto isZero = [&](int64_t row) { return matrix.row(row).empty(); };
  return std::ranges::none_of(std::views::iota(int64_t{0}, matrix.outputs()), isZero)
             ? &*map->matrices.begin()
             : nullptr;
}

std::vector<Alike> alikeIn(const Program& program, const std::vector<Exactness>& exact) {
  // An output's head is chosen by the node that gives it.
  const auto mayMerge = [&](TermId id) {
    return !program[id].operands.empty() &&
           std::ranges::none_of(program.outputs, [&](TermId output) {
             return program[output].source == program[id].source;
           });
  };
  // Bounds the comparisons where very many instructions of one form all differ.
  constexpr int64_t kMostRivals = 32;
  std::vector<Alike> groups;
  for (const Alike& form : byForm(program)) {
    const int64_t first = std::ssize(groups);
    for (const TermId id : form | std::views::take(form.size() > 1 ? form.size() : 0) |
                               std::views::filter(mayMerge)) {
      const auto group =
          std::find_if(groups.begin() + std::max(first, std::ssize(groups) - kMostRivals),
                       groups.end(), [&](const Alike& rival) {
                         return exact[rival.front()] == exact[id] &&
                                canBeOne(program, program[rival.front()], program[id]);
                       });
      (group != groups.end() ? *group : groups.emplace_back()).push_back(id);
    }
  }
  std::erase_if(groups, [](const Alike& group) { return group.size() < 2; });
  return groups;
}

std::vector<Alike> worthMerging(const Program& program, std::vector<Alike> groups,
                                std::span<const Layer> layers) {
  if (groups.empty() || layers.empty() || std::ssize(layers) > kMostLoadableLayers) {
    size_t fewer = 0;
    const size_t computing =
        std::ranges::count_if(std::views::iota(0, program.size()),
                              [&](TermId id) { return !program[id].operands.empty(); });
    std::ranges::for_each(groups, [&](const Alike& group) { fewer += group.size() - 1; });
    return 2 * fewer > computing ? groups : std::vector<Alike>{};
  }
  const auto taken = layersByInstruction(program, layers);
  const auto allReaders = program.readers();
  std::unordered_map<TermId, size_t> groupOf;
  // Groups that read each other are merged together or not at all.
  std::vector<size_t> leaders(groups.size());
  std::iota(leaders.begin(), leaders.end(), 0);
  const auto leaderOf = [&](size_t group) {
    while (leaders[group] != group) {
      group = leaders[group] = leaders[leaders[group]];
    }
    return group;
  };
  for (size_t i = 0; i < groups.size(); ++i) {
    for (TermId id : groups[i]) {
      groupOf[id] = i;
      for (TermId parent : program[id].operands) {
        if (const auto earlier = groupOf.find(parent); earlier != groupOf.end()) {
          leaders[leaderOf(i)] = leaderOf(earlier->second);
        }
      }
    }
  }

  // To stack a group's operands, or to take one result out of a stack.
  constexpr double kLayersOfMove = 2;
  const auto readsOneResult = [&](TermId reader) {
    return !groupOf.contains(reader) && !program[reader].is<op::Concat, op::Add>();
  };
  std::vector<double> saved(groups.size());
  for (size_t i = 0; i < groups.size(); ++i) {
    const auto share = 1 / static_cast<double>(groups[i].size());
    for (TermId id : groups[i]) {
      const std::vector<TermId>& readers = allReaders[id];
      const bool leaves =
          !std::ranges::all_of(readers, [&](TermId reader) { return groupOf.contains(reader); });
      const double shared = leaves ? share : 0;
      const double moves = std::ranges::any_of(readers, readsOneResult) ? 1 : shared;
      saved[leaderOf(i)] += taken[id] * (1 - share) - moves * kLayersOfMove;
    }
  }
  std::vector<Alike> kept;
  for (size_t i = 0; i < groups.size(); ++i) {
    if (saved[leaderOf(i)] >= kLayersOfMove) {
      kept.push_back(std::move(groups[i]));
    }
  }
  std::erase_if(saved, [](double own) { return own < kLayersOfMove; });
  constexpr double kLeastShare = 0.05;
  const bool pays =
      std::reduce(saved.begin(), saved.end()) >= kLeastShare * static_cast<double>(layers.size());
  return pays ? kept : std::vector<Alike>{};
}

}  // namespace lamina
