// The path of a call, shared by runtimes and compiled functions.
//
// A variant is one compiled program with the guards under which it is right. An engine searches its cache
// for a variant that accepts the call, and on a miss asks its Python subclass to plan a new one. Then it
// runs the program and builds the result. Error messages are left to Python too, which may also name a
// function to run a failed call in the program's place.
//
// Each call borrows a `Call` from a free list, so that threads share nothing while they run. The GIL
// protects the cache and that list.
#pragma once

#include "python/variant_cache.h"

namespace xrt {

// Raises an exception of xruntime.errors.
[[noreturn]] void raise(const char* error, const std::string& message);

class Engine {
 public:
  explicit Engine(int threads);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  virtual ~Engine();

  py::object call(py::handle self, PyObject* args, PyObject* kwargs);
  // The passes of a loop: up to `count` calls, in which the int at `position`, if that is not -1, grows by
  // `step`. Results are dropped. Returns how many were made, which is at least one.
  Index repeat(py::handle self, const py::tuple& args, Py_ssize_t position, Index step, Index count);
  // The plan and the sizes of a call; and, if it is to `run`, the seconds that each step took.
  py::tuple inspect(py::handle self, const py::tuple& args, const py::dict& kwargs, bool run);
  // The plan and the sizes of a call, and its `arrays_used_directly`. Nothing runs, and no output is made.
  py::tuple preview(py::handle self, const py::tuple& args, const py::dict& kwargs);
  // The plan and the sizes of the latest call, or None if they are no longer at hand.
  [[nodiscard]] py::object latest() const;
  void trim();
  virtual void forget_variants();
  [[nodiscard]] std::size_t variant_count() const { return cache_.size(); }

  template <class Visit>
  void each_reference(Visit visit) {
    cache_.each_reference(visit);
  }

 protected:
  using VariantRef = VariantCache::VariantRef;

  // Borrows a `Call` from the free list, with the arena that it has grown.
  class Lease {
   public:
    explicit Lease(Engine& engine);
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease();
    Call* operator->() const { return call_.get(); }
    Call& operator*() const { return *call_; }

   private:
    Engine& engine_;
    std::unique_ptr<Call> call_;
  };

  // The first cached variant that passes `accepts`, or else a new one from `lower`.
  template <class Accepts, class Lower>
  VariantRef select(Accepts accepts, Lower lower) {
    if (VariantRef held = cache_.find(accepts); held.object) return held;
    cache_.drop_dead();
    // Another thread may rebind what a function captures between its tracing and this check.
    for (int attempt = 0; attempt < 8; ++attempt) {
      const unsigned version = options_version_;
      VariantRef held{lower()};
      held.variant = held.object.cast<const Variant*>();
      if (!accepts(*held.variant)) continue;
      if (version == options_version_) cache_.add(held);
      return held;
    }
    raise("Error", "no plan accepts this call: something that it reads changes each time it is read");
  }

  // Fills in the call's arrays and sizes.
  virtual VariantRef prepare(py::handle self, Call& call, PyObject* args, PyObject* kwargs);
  virtual py::object result(const Variant& variant, Call& call) const;
  void run(const Variant& variant, Call& call) const;

 private:
  VariantRef prepare_by_fingerprint(py::handle self, Call& call, PyObject* args, PyObject* kwargs);

  int threads_;
  unsigned options_version_ = 0;  // a variant is not cached if an option changed while it was planned
  VariantCache cache_;
  std::vector<std::unique_ptr<Call>> idle_;
};

}  // namespace xrt
