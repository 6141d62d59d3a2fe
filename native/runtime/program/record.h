// A read-only view of a program as Python describes it: named tuples of integers, strings, lists and further
// tuples (xruntime/program/records.py). It is valid only while the program is being linked.
#pragma once

#include <cstdint>
#include <string>
#include <type_traits>
#include <vector>

namespace xrt {

// The bindings implement it, so that the runtime needs no Python headers.
class Record {
 public:
  explicit Record(void* object) : object_(object) {}

  Record operator[](const char* field) const;
  [[nodiscard]] bool is_none() const;
  [[nodiscard]] std::string text() const;

  // An integer, a bool or an enum.
  template <class T>
  [[nodiscard]] T as() const {
    return static_cast<T>(bits());
  }
  template <class T>
  [[nodiscard]] T as_or(T if_none) const {
    return is_none() ? if_none : as<T>();
  }
  [[nodiscard]] double as_double() const;

  // Of a list: `convert` of each item.
  template <class Convert>
  [[nodiscard]] auto map(Convert convert) const {
    std::vector<std::invoke_result_t<Convert, Record>> results;
    const std::size_t count = size();
    results.reserve(count);
    for (std::size_t i = 0; i < count; ++i) results.push_back(convert(item(i)));
    return results;
  }
  template <class T>
  [[nodiscard]] std::vector<T> as_list() const {
    return map([](const Record& item) { return item.as<T>(); });
  }

 private:
  [[nodiscard]] std::uint64_t bits() const;
  [[nodiscard]] std::size_t size() const;
  [[nodiscard]] Record item(std::size_t index) const;

  void* object_;
};

}  // namespace xrt
