// The variants that an engine keeps: how one is found, and which are evicted.
//
// A search tries each variant's guards, the likeliest first, and moves a match to the front. Once there are
// many, a hash of the arguments (a fingerprint) predicts the likeliest. It is only a hint: guards decide.
// The cache is bounded in count and in bytes. A variant is dead once an object that it guards on by identity
// is unreachable, and is then dropped at the next miss.
//
// The GIL protects the cache. But testing or freeing a variant may run Python code, during which another
// thread may change the cache, so no iterator is held across either.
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
  // A variant, and the Python object that keeps it alive.
  struct VariantRef {
    py::object object;
    const Variant* variant = nullptr;
  };

  // The first variant that passes `accepts`, or an empty reference.
  template <class Accepts>
  VariantRef find(Accepts accepts) {
    const Variant* tried = nullptr;
    if (likeliest_ != nullptr && likeliest_->held.object) {
      VariantRef held = likeliest_->held;
      if (accepts(*held.variant)) return held;
      tried = held.variant;
    }
    for (std::size_t i = 0; i < entries_.size(); ++i) {
      if (entries_[i]->held.variant == tried) continue;
      VariantRef held = entries_[i]->held;
      if (!held.object || !accepts(*held.variant)) continue;
      if (i < entries_.size()) move_to_front(i);
      return held;
    }
    return {};
  }
  // The object is an `xruntime.engine.Variant`, with its `nbytes` and `is_dead`.
  void add(const VariantRef& held);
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
    VariantRef held;
    std::size_t bytes = 0;
    bool may_die = false;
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
