// What runtimes and compiled functions share: a cache of variants, and a free list of calls. The GIL
// guards both. Whatever needs words or a new variant is left to methods of the Python subclass.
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
  // The plan and the sizes of a call; and, if it is to `run`, the seconds that each step took.
  py::tuple inspect(py::handle self, const py::tuple& args, const py::dict& kwargs, bool run);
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
  using Held = VariantCache::Held;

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

  // A cached variant that `accepts`; else the one that `lower` makes.
  template <class Accepts, class Lower>
  Held select(Accepts accepts, Lower lower) {
    if (Held held = cache_.find(accepts); held.object) return held;
    cache_.drop_dead();
    // Another thread may rebind what a function captures between its tracing and this check.
    for (int attempt = 0; attempt < 8; ++attempt) {
      const unsigned era = era_;
      Held held{lower()};
      held.variant = held.object.cast<const Variant*>();
      if (!accepts(*held.variant)) continue;
      if (era == era_) cache_.add(held);
      return held;
    }
    raise("Error", "no plan accepts this call: something that it reads changes each time it is read");
  }

  // Fills in the call's arrays and sizes.
  virtual Held prepare(py::handle self, Call& call, PyObject* args, PyObject* kwargs);
  virtual py::object result(const Variant& variant, Call& call) const;
  void run(const Variant& variant, Call& call) const;

 private:
  Held prepare_by_fingerprint(py::handle self, Call& call, PyObject* args, PyObject* kwargs);

  int threads_;
  unsigned era_ = 0;  // of the options, which another thread may change during a lowering
  VariantCache cache_;
  std::vector<std::unique_ptr<Call>> idle_;
};

}  // namespace xrt
