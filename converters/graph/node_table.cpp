#include "converters/graph/node_table.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

namespace lamina {
namespace {

constexpr int64_t kSpacing = int64_t{1} << 32;

std::string withoutSlashes(std::string_view name) {
  std::string result(name);
  std::ranges::replace(result, '/', '_');
  return result;
}

}  // namespace

NodeTable::NodeTable(const NodeTable& other)
    : entries_(other.entries_, &pool_), suffixes_(other.suffixes_) {
  for (auto place = entries_.begin(); place != entries_.end(); ++place) {
    link(place);
  }
}

const NodeTable::Place* NodeTable::placeOf(std::string_view name) const {
  const std::optional<Place>* place = name.find('/') == std::string_view::npos
                                          ? places_.find(name)
                                          : places_.find(withoutSlashes(name));
  return place != nullptr && *place ? &**place : nullptr;
}

const NodeTable::Entry* NodeTable::find(std::string_view name) const {
  const Place* place = placeOf(name);
  return place == nullptr ? nullptr : &**place;
}

const NodeTable::Uses& NodeTable::uses(std::string_view tensor) const {
  static const Uses kNone;
  const Uses* found = uses_.find(tensor);
  return found == nullptr ? kNone : *found;
}

const Node& NodeTable::append(Node node) {
  const int64_t position = entries_.empty() ? 0 : entries_.back().position + kSpacing;
  const auto place =
      entries_.insert(entries_.end(), {.givenName = node.name, .position = position});
  fill(place, std::move(node));
  return place->node;
}

bool NodeTable::insertAfter(std::string_view name, Node node) {
  const Place* before = placeOf(name);
  if (before == nullptr) {
    return false;
  }
  const auto after = std::next(*before);
  if (after == entries_.end()) {
    append(std::move(node));
    return true;
  }
  makeRoomAfter(*before);
  const int64_t position = (*before)->position + (after->position - (*before)->position) / 2;
  const auto place = entries_.insert(after, {.givenName = node.name, .position = position});
  fill(place, std::move(node));
  return true;
}

bool NodeTable::replace(std::string_view name, Node node) {
  const Place* found = placeOf(name);
  if (found == nullptr) {
    return false;
  }
  const auto place = *found;
  unlink(place);
  if (node.name != place->node.name) {
    place->givenName = node.name;
  }
  fill(place, std::move(node));
  return true;
}

bool NodeTable::remove(std::string_view name) {
  const Place* found = placeOf(name);
  if (found == nullptr) {
    return false;
  }
  const auto place = *found;
  unlink(place);
  entries_.erase(place);
  return true;
}

// Dietz and Sleator's order maintenance: spread the shortest run of n entries that spans more than
// n * n positions. Their order stays, and so the sets stay valid.
void NodeTable::makeRoomAfter(Place place) {
  const int64_t base = place->position;
  int64_t count = 1;
  auto end = std::next(place);
  for (; end != entries_.end() && end->position - base <= count * count; ++end) {
    ++count;
  }
  const int64_t step = end == entries_.end() ? kSpacing : (end->position - base) / count;
  for (int64_t position = base; place != end; ++place, position += step) {
    place->position = position;
  }
}

void NodeTable::fill(Place place, Node node) {
  if (node.name.empty()) {
    node.name = node.op + '_' + std::to_string(entries_.size() - 1);
  }
  node.name = suffixes_.firstFree(withoutSlashes(node.name), [this](const std::string& name) {
    return placeOf(name) != nullptr;
  });
  place->node = std::move(node);
  link(place);
}

void NodeTable::link(Place place) {
  places_[place->node.name] = place;
  for (const std::string& tensor : tensorsReadBy(place->node)) {
    uses_[tensor].readers.insert(&*place);
  }
  for (const std::string& tensor : place->node.outputs) {
    if (!tensor.empty()) {
      uses_[tensor].producers.insert(&*place);
    }
  }
}

void NodeTable::unlink(Place place) {
  places_[place->node.name].reset();
  for (const std::string& tensor : tensorsReadBy(place->node)) {
    uses_[tensor].readers.erase(&*place);
  }
  for (const std::string& tensor : place->node.outputs) {
    if (!tensor.empty()) {
      uses_[tensor].producers.erase(&*place);
    }
  }
}

}  // namespace lamina
