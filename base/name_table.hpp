#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace lamina {

/// A map from names that only grows, for the tables that have an entry for each node of a graph.
///
/// The entries lie in the order of their making, in which passes ask for them too, and keep their
/// addresses. A search reads one small array. So unlike a NameMap, which follows pointers all over
/// the heap, it hardly slows down when it outgrows the processor's caches.
template <class T>
class NameTable {
 public:
  /// Null for an unknown name.
  const T* find(std::string_view name) const {
    const uint32_t number = slots_[slotOf(name, hashOf(name))].number;
    return number == 0 ? nullptr : &entries_[number - 1].second;
  }
  T* find(std::string_view name) { return const_cast<T*>(std::as_const(*this).find(name)); }

  /// The value under `name`, and whether it has just been made, as `T{}`.
  std::pair<T&, bool> findOrAdd(std::string_view name) {
    if (2 * entries_.size() >= slots_.size()) {
      grow();
    }
    const uint32_t hash = hashOf(name);
    Slot& slot = slots_[slotOf(name, hash)];
    const bool isNew = slot.number == 0;
    if (isNew) {
      entries_.emplace_back(name, T{});
      slot = {hash, static_cast<uint32_t>(entries_.size())};
    }
    return {entries_[slot.number - 1].second, isNew};
  }
  T& operator[](std::string_view name) { return findOrAdd(name).first; }

  bool empty() const { return entries_.empty(); }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

 private:
  struct Slot {
    uint32_t hash = 0;
    /// Of the entry, from 1 on; 0 in a free slot.
    uint32_t number = 0;
  };

  static uint32_t hashOf(std::string_view name) {
    return static_cast<uint32_t>(std::hash<std::string_view>{}(name));
  }

  /// That of the name, or the free one where it belongs.
  size_t slotOf(std::string_view name, uint32_t hash) const {
    const size_t mask = slots_.size() - 1;
    size_t at = hash & mask;
    while (slots_[at].number != 0 &&
           (slots_[at].hash != hash || entries_[slots_[at].number - 1].first != name)) {
      at = (at + 1) & mask;
    }
    return at;
  }

  void grow() {
    for (const Slot slot : std::exchange(slots_, std::vector<Slot>(2 * slots_.size()))) {
      if (slot.number != 0) {
        slots_[slotOf(entries_[slot.number - 1].first, slot.hash)] = slot;
      }
    }
  }

  std::deque<std::pair<std::string, T>> entries_;
  /// A power of two, of which at least one is free.
  std::vector<Slot> slots_ = std::vector<Slot>(4);
};

}  // namespace lamina
