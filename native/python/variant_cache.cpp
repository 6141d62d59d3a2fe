#include "python/variant_cache.h"

namespace xrt {
namespace {

constexpr std::size_t kMostVariants = 1280;
constexpr std::size_t kMostBytes = std::size_t{256} << 20;
constexpr std::size_t kMostFingerprints = 4 * kMostVariants;

class Fingerprint {
 public:
  void add(PyObject* object, bool is_item = false) {
    if (PyArray_Check(object)) {
      add_array(as_array(object));
    } else if (PyLong_CheckExact(object) || PyUnicode_CheckExact(object)) {
      mix(PyObject_Hash(object));
    } else if (!is_item && (PyTuple_Check(object) || PyList_Check(object))) {
      const Py_ssize_t length = PySequence_Fast_GET_SIZE(object);
      mix(length);
      for (Py_ssize_t i = 0; i < std::min<Py_ssize_t>(length, kMaxRank); ++i)
        add(PySequence_Fast_GET_ITEM(object, i), true);
    } else if (!PyFloat_Check(object)) {
      mix(std::bit_cast<std::uintptr_t>(object));
    }
  }
  [[nodiscard]] std::size_t value() const { return value_; }

 private:
  void mix(std::uint64_t word) { value_ = (std::rotl(value_, 23) ^ word) * 0x9e3779b97f4a7c15; }

  void add_array(PyArrayObject* array) {
    mix(PyArray_TYPE(array));
    for (int axis = 0; axis < PyArray_NDIM(array); ++axis) mix(PyArray_DIM(array, axis));
    if (PyArray_ISINTEGER(array) && PyArray_IS_C_CONTIGUOUS(array) && PyArray_SIZE(array) <= kMaxRank) {
      const auto bytes = static_cast<std::size_t>(PyArray_NBYTES(array));  // they may be a shape or axes
      mix(std::hash<std::string_view>{}({PyArray_BYTES(array), bytes}));
    }
  }

  std::uint64_t value_ = 1;
};

}  // namespace

std::size_t fingerprint(PyObject* args, PyObject* kwargs) {
  Fingerprint print;
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(args); ++i) print.add(PyTuple_GET_ITEM(args, i));
  PyObject* value = nullptr;
  for (Py_ssize_t at = 0; kwargs != nullptr && PyDict_Next(kwargs, &at, nullptr, &value) != 0;)
    print.add(value);
  return print.value();
}

void VariantCache::move_to_front(std::size_t index) {
  std::rotate(entries_.data(), &entries_[index], &entries_[index] + 1);
  likeliest_ = entries_.front().get();
  likeliest_->last_use = ++clock_;
}

std::unique_ptr<VariantCache::Entry> VariantCache::remove(std::size_t index) {
  std::unique_ptr<Entry> entry = std::move(entries_[index]);
  entries_.erase(entries_.begin() + static_cast<std::ptrdiff_t>(index));
  std::erase_if(served_, [&](const auto& pair) { return pair.second == entry.get(); });
  if (likeliest_ == entry.get()) likeliest_ = nullptr;
  bytes_ -= entry->bytes;
  return entry;
}

void VariantCache::add(const VariantRef& held) {
  const auto bytes = held.object.attr("nbytes").cast<std::size_t>();
  const bool may_die = !held.object.attr("is_dead").is_none();
  entries_.push_back(std::make_unique<Entry>(Entry{held, bytes, may_die}));
  bytes_ += bytes;
  move_to_front(entries_.size() - 1);
  std::vector<std::unique_ptr<Entry>> evicted;  // freed last, since that may run Python code
  while (entries_.size() > kMostVariants || (bytes_ > kMostBytes && is_large())) {
    // Evict the older of two random entries. Strict LRU would miss on every call of a cycle of shapes
    // that is just too long for the cache.
    std::uniform_int_distribution<std::size_t> any(1, entries_.size() - 1);
    const std::size_t first = any(random_);
    const std::size_t second = any(random_);
    evicted.push_back(remove(entries_[first]->last_use < entries_[second]->last_use ? first : second));
  }
}

void VariantCache::drop_dead() {
  std::vector<VariantRef> candidates;
  for (const auto& entry : entries_) {
    if (entry->may_die && entry->held.object) candidates.push_back(entry->held);
  }
  for (const VariantRef& held : candidates) {
    if (!held.object.attr("is_dead")().cast<bool>()) continue;
    const auto found =
        std::ranges::find(entries_, held.variant, [](const auto& entry) { return entry->held.variant; });
    if (found != entries_.end()) remove(found - entries_.begin()).reset();
  }
}

void VariantCache::clear() {
  const auto forgotten = std::exchange(entries_, {});  // freed last, since that may run Python code
  likeliest_ = nullptr;
  served_.clear();
  bytes_ = 0;
}

void VariantCache::expect(std::size_t fingerprint) {
  if (const auto found = served_.find(fingerprint); found != served_.end()) likeliest_ = found->second;
}

void VariantCache::note_served(std::size_t fingerprint) {
  if (likeliest_ == nullptr) return;
  if (served_.size() >= kMostFingerprints) served_.clear();
  served_[fingerprint] = likeliest_;
  likeliest_->last_use = ++clock_;
}

bool VariantCache::contains(const Variant* variant) const {
  return std::ranges::any_of(
      entries_, [&](const auto& entry) { return entry->held.variant == variant && entry->held.object; });
}

}  // namespace xrt
