// The variants that an engine keeps: how one is found, and which go when there are too many.
// The GIL guards it, but testing or freeing a variant may run Python code, and so other threads.
#pragma once

#include <random>
#include <unordered_map>

#include "python/call.h"

namespace xrt {

// A hash of what usually tells variants apart: shapes, dtypes, integers and the identity of objects.
std::size_t fingerprint(PyObject* args, PyObject* kwargs);

// NOLINTNEXTLINE(bugprone-random-generator-seed): the same calls should evict the same variants
class VariantCache {
 public:
  struct Held {
    py::object object;
    const Variant* variant = nullptr;
  };

  // A variant that `accepts`, or none.
  template <class Accepts>
  Held find(Accepts accepts) {
    const Variant* tried = nullptr;
    if (likeliest_ != nullptr && likeliest_->held.object) {
      Held held = likeliest_->held;
      if (accepts(*held.variant)) return held;
      tried = held.variant;
    }
    for (std::size_t i = 0; i < entries_.size(); ++i) {
      if (entries_[i]->held.variant == tried) continue;
      Held held = entries_[i]->held;
      if (!held.object || !accepts(*held.variant)) continue;
      if (i < entries_.size()) move_to_front(i);
      return held;
    }
    return {};
  }
  // The object is an `xruntime.engine.Variant`, with its `nbytes` and `is_dead`.
  void add(const Held& held);
  void drop_dead();
  void clear();

  // A large cache takes too long to search, so it notes which variant served each fingerprint.
  [[nodiscard]] bool is_large() const { return entries_.size() > kAlwaysKept; }
  void expect(std::size_t fingerprint);
  void note_served(std::size_t fingerprint);

  [[nodiscard]] std::size_t size() const { return entries_.size(); }
  [[nodiscard]] bool contains(const Variant* variant) const;

  template <class Visit>
  void each_reference(Visit visit) {
    for (const auto& entry : entries_) visit(entry->held.object);
  }

 private:
  static constexpr std::size_t kAlwaysKept = 64;

  struct Entry {
    Held held;
    std::size_t bytes = 0;
    bool is_mortal = false;
    std::uint64_t last_use = 0;
  };

  void move_to_front(std::size_t index);
  [[nodiscard]] std::unique_ptr<Entry> remove(std::size_t index);

  Entry* likeliest_ = nullptr;
  std::vector<std::unique_ptr<Entry>> entries_;  // in the order of search
  std::unordered_map<std::size_t, Entry*> served_;
  std::size_t bytes_ = 0;
  std::uint64_t clock_ = 0;
  std::minstd_rand random_;
};

}  // namespace xrt
