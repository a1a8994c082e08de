#pragma once

#include <cstdint>
#include <list>
#include <memory_resource>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/name_table.hpp"
#include "base/names.hpp"
#include "lamina/graph.hpp"

namespace lamina {

/// A graph's nodes in order, indexed by name and by the tensors that they read and write.
class NodeTable {
 public:
  struct Entry {
    Node node;
    std::string givenName;
    /// Rises along the list, so that two entries compare in constant time.
    int64_t position = 0;
  };
  struct InOrder {
    bool operator()(const Entry* a, const Entry* b) const { return a->position < b->position; }
  };
  using EntrySet = std::set<const Entry*, InOrder>;
  struct Uses {
    EntrySet producers;
    EntrySet readers;
  };

  NodeTable() = default;
  NodeTable(const NodeTable& other);
  NodeTable& operator=(const NodeTable&) = delete;

  const std::pmr::list<Entry>& entries() const { return entries_; }
  const Entry* find(std::string_view name) const;
  /// Empty for an unknown tensor.
  const Uses& uses(std::string_view tensor) const;
  /// Every tensor that a node has ever read or written.
  const NameTable<Uses>& tensors() const { return uses_; }

  const Node& append(Node node);
  bool insertAfter(std::string_view name, Node node);
  bool replace(std::string_view name, Node node);
  bool remove(std::string_view name);

 private:
  using Place = std::pmr::list<Entry>::iterator;

  const Place* placeOf(std::string_view name) const;
  void makeRoomAfter(Place place);
  void fill(Place place, Node node);
  void link(Place place);
  void unlink(Place place);

  /// Keeps like records side by side, which spares a long graph many cache misses.
  std::pmr::unsynchronized_pool_resource pool_;
  std::pmr::list<Entry> entries_{&pool_};
  /// Absent for a name that is no longer in use.
  NameTable<std::optional<Place>> places_;
  NameTable<Uses> uses_;
  Suffixes suffixes_;
};

}  // namespace lamina
