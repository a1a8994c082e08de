#include "converters/optimiser/stacker.hpp"

#include <algorithm>
#include <ranges>
#include <set>
#include "base/names.hpp"

namespace lamina {
namespace {

template <class Range>
bool allEqual(const Range& range) {
  return std::ranges::adjacent_find(range, std::not_equal_to{}) == range.end();
}

/// One after the other, each member's beyond those before it by `step`.
Shape flattened(const std::vector<Shape>& positions, int64_t step) {
  Shape all;
  for (int64_t member = 0; member < std::ssize(positions); ++member) {
    for (const int64_t position : positions[member]) {
      all.push_back(member * step + position);
    }
  }
  return all;
}

}  // namespace

Term swapped(const Term& x, int64_t a, int64_t b) {
  return swapAxes(reshape(x, {a, b, x.size() / (a * b)}), 0, 1);
}

void Stacker::standFor(const Tensors& instructions) {
  const Instruction& first = source_[instructions.front()];
  SourceNodes all{.node = source_.sourceOf(first).node, .learned = source_.sourceOf(first).learned};
  NameSet seen;
  for (const TermId id : instructions) {
    std::ranges::copy_if(source_.sourceOf(source_[id]).nodes, std::back_inserter(all.nodes),
                         [&](auto& node) { return seen.insert(node).second; });
  }
  trainsApart_ = all.learned == Learned::Own;
  program.attributeTo(std::move(all), first.approximate);
}

TermId Stacker::unreshaped(TermId tensor) const {
  return behindReshapes(source_, tensor, [this](TermId id) { return members_.contains(id); });
}

int64_t Stacker::positionOf(TermId tensor) const {
  const auto member = members_.find(unreshaped(tensor));
  return member != members_.end() ? member->second.position : 0;
}

std::optional<Stacker::Selection> Stacker::selectionOf(const Tensors& tensors) const {
  std::optional<Selection> all;
  for (const TermId id : tensors) {
    const auto* own = members_.contains(id) ? nullptr : plainSelectionOf(source_[id]);
    if (own == nullptr) {
      return std::nullopt;
    }
    const auto& [axis, matrix] = *own;
    const std::span<const int64_t> shape = source_[id].shape;
    const Selection view{elementCount(shape.first(axis)), matrix.inputs(),
                         elementCount(shape.subspan(axis + 1))};
    Selection& selection = all ? *all : all.emplace(view);
    if (std::tie(view.outer, view.length, view.inner) !=
        std::tie(selection.outer, selection.length, selection.inner)) {
      return std::nullopt;
    }
    Shape& positions = selection.positions.emplace_back(axesBetween(0, matrix.outputs()));
    for (int64_t& row : positions) {
      row = matrix.row(row).front().index;
    }
  }
  return all;
}

bool Stacker::looksThrough(const Tensors& tensors) const {
  return source_[tensors.front()].is<op::Reshape>() || selectionOf(tensors);
}

Stacker::Way Stacker::wayTo(Tensors tensors) {
  Way way;
  while (true) {
    std::ranges::for_each(tensors, [&](TermId& tensor) { tensor = unreshaped(tensor); });
    const auto first = members_.find(tensors.front());
    Selection parts{.inner = source_[tensors.front()].size()};
    for (const TermId tensor : tensors) {
      const auto own = members_.find(tensor);
      if (first != members_.end() && own != members_.end() &&
          own->second.stack.all.id == first->second.stack.all.id) {
        parts.length = own->second.stack.count;
        parts.positions.push_back({own->second.position});
      }
    }
    if (parts.positions.size() == tensors.size()) {
      way.selections.push_back(std::move(parts));
      way.start = {first->second.stack.all};
      return way;
    }
    std::optional<Selection> selection = allEqual(tensors) ? std::nullopt : selectionOf(tensors);
    if (!selection) {
      way.start = joined(tensors);
      return way;
    }
    way.selections.push_back(std::move(*selection));
    std::ranges::for_each(tensors,
                          [&](TermId& tensor) { tensor = source_[tensor].operands.front(); });
  }
}

Stack Stacker::joined(const Tensors& tensors) {
  const Term first = program.term(tensors.front());
  const auto isSame = [&](TermId id) {
    return source_[id].operation == source_[tensors.front()].operation;
  };
  if (allEqual(tensors) ||
      (first.isConstant() && !trainsApart_ && std::ranges::all_of(tensors, isSame))) {
    return {first};
  }
  std::vector<Term> rows(tensors.size());
  std::ranges::transform(tensors, rows.begin(),
                         [&](TermId id) { return reshape(program.term(id), {1, first.size()}); });
  return {concat(std::move(rows), 0), std::ssize(tensors)};
}

Stack Stacker::selected(const Stack& from, const Selection& selection) {
  auto [outer, length, inner, positions] = selection;
  if (from.count == 1 && allEqual(positions)) {
    positions.resize(1);
  }
  const int64_t count = std::ssize(positions);
  const Shape all = flattened(positions, from.count > 1 ? length : 0);
  if ((outer == 1 || count == from.count) && all == axesBetween(0, from.count * length)) {
    return {from.all, count};
  }
  const Term source =
      reshape(swapped(from.all, from.count, outer), {outer, from.count * length, inner});
  return {swapped(select(source, 1, all), outer, count), count};
}

Stack Stacker::stack(const Tensors& tensors) {
  auto [result, selections] = wayTo(tensors);
  for (const Selection& selection : selections | std::views::reverse) {
    result = selected(result, selection);
  }
  return result;
}

Term Stacker::stackEach(const Tensors& tensors, const Shape& shape) {
  const auto [all, count] = stack(tensors);
  return reshape(count == std::ssize(tensors)
                     ? all
                     : select(reshape(all, {1, all.size()}), 0, Shape(tensors.size())),
                 shape);
}

std::pair<Term, Shape> Stacker::pool(const Tensors& tensors) {
  auto [from, selections] = wayTo(tensors);
  if (selections.empty() || selections.front().outer > 1 || selections.front().inner > 1) {
    const int64_t size = source_[tensors.front()].size();
    selections.insert(selections.begin(),
                      {.length = size, .positions = {tensors.size(), axesBetween(0, size)}});
  }
  for (const Selection& selection : selections | std::views::drop(1) | std::views::reverse) {
    from = selected(from, selection);
  }
  const Selection& last = selections.front();
  Shape columns = flattened(last.positions, from.count > 1 ? last.length : 0);
  // A column that no member takes is not read, as a missing value in it must not be.
  const std::set<int64_t> distinct(columns.begin(), columns.end());
  const Shape taken(distinct.begin(), distinct.end());
  for (int64_t& column : columns) {
    column = std::ranges::lower_bound(taken, column) - taken.begin();
  }
  return {select(reshape(from.all, {1, from.count * last.length}), 1, taken), columns};
}

void Stacker::unstack(const Stack& stack, const Tensors& tensors) {
  std::optional<Term> rows;
  for (int64_t i = 0; i < std::ssize(tensors); ++i) {
    if (tensors[i] >= 0) {
      const Term& all =
          rows ? *rows
               : rows.emplace(reshape(stack.all,
                                      replaceAxis({stack.count, 1}, 1, source_[tensors[i]].shape)));
      const int64_t position = stack.count > 1 ? i : 0;
      program.replace(tensors[i], slice(all, 0, position, 1));
      members_[tensors[i]] = {stack, position};
    }
  }
}

}  // namespace lamina
