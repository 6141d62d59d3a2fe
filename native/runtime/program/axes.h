// Loop nests over several strided operands.
#pragma once

#include <cstdlib>
#include <vector>

#include "runtime/program/sizes.h"

namespace xrt {

inline constexpr int kMaxRank = 24;  // a tensor's 16, and room for the axes that ops add inside

struct Axis {
  Index extent;
  const Index* strides;  // one for each operand
};

// Outermost first.
class Axes {
 public:
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): only the first `rank_` are ever read
  explicit Axes(int operands = 0) : operands_(operands) {}
  // Copies take only the axes in use, which are seldom more than two.
  Axes(const Axes& other) { *this = other; }
  Axes& operator=(const Axes& other) {  // NOLINT(bugprone-unhandled-self-assignment): it is harmless
    rank_ = other.rank_;
    operands_ = other.operands_;
    for (int i = 0; i < rank_; ++i) {
      axes_[i] = other.axes_[i];
      asm volatile("");  // or the loop becomes a call of memmove
    }
    return *this;
  }
  ~Axes() = default;

  // Axes of one element are dropped.
  void push(Axis axis) {
    if (axis.extent != 1) axes_[rank_++] = axis;
  }
  Axis take(int position) {
    const Axis axis = axes_[position];
    for (int i = position + 1; i < rank_; ++i) axes_[i - 1] = axes_[i];
    --rank_;
    return axis;
  }
  Axis pop(Axis otherwise) { return rank_ == 0 ? otherwise : axes_[--rank_]; }

  // Joins neighbours that every operand steps through evenly.
  void merge() {
    int kept = 0;
    for (int i = 0; i < rank_; ++i) {
      Axis axis = axes_[i];
      bool even = kept > 0;
      for (int k = 0; even && k < operands_; ++k)
        even = axes_[kept - 1].strides[k] == axis.strides[k] * axis.extent;
      if (even) axis.extent *= axes_[--kept].extent;
      axes_[kept++] = axis;
    }
    rank_ = kept;
  }

  // Puts the axes in one operand's memory order, unless it is broadcast.
  void follow(int operand) {
    for (int i = 0; i < rank_; ++i) {
      if (axes_[i].strides[operand] == 0) return;
    }
    sort_descending([&](const Axis& axis) { return std::abs(axis.strides[operand]); });
  }

  template <class Key>
  void sort_descending(Key key) {
    for (int i = 1; i < rank_; ++i) {
      for (int j = i; j > 0 && key(axes_[j - 1]) < key(axes_[j]); --j) std::swap(axes_[j - 1], axes_[j]);
    }
  }

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] const Axis& operator[](int position) const { return axes_[position]; }
  [[nodiscard]] const Axis& back() const { return axes_[rank_ - 1]; }
  [[nodiscard]] Index size() const {
    Index size = 1;
    for (int i = 0; i < rank_; ++i) size *= axes_[i].extent;
    return size;
  }

  void unravel(Index flat, Index* indices) const {
    for (int i = rank_ - 1; i > 0; --i) {
      indices[i] = flat % axes_[i].extent;
      flat /= axes_[i].extent;
    }
    indices[0] = flat;
  }
  void advance(Index* indices) const {
    for (int i = rank_ - 1; i >= 0 && ++indices[i] == axes_[i].extent; --i) indices[i] = 0;
  }
  [[nodiscard]] Index offset(const Index* indices, int operand) const {
    Index offset = 0;
    for (int i = 0; i < rank_; ++i) offset += indices[i] * axes_[i].strides[operand];
    return offset;
  }

 private:
  Axis axes_[kMaxRank];
  int rank_ = 0;
  int operands_;
};

// A step's extents, pointers and strides for the call at hand.
class LoopNest {
 public:
  void resize(int rank, int count) {
    rank_ = rank;
    count_ = count;
    if (std::ssize(strides_) < Index{rank} * count) strides_.resize(Index{rank} * count);
    if (std::ssize(data_) < count) {
      data_.resize(count);
      zeros_.resize(count);
    }
  }
  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int count() const { return count_; }
  Index& extent(int axis) { return extents_[axis]; }
  Index& stride(int axis, int operand) { return strides_[Index{axis} * count_ + operand]; }
  std::byte*& data(int operand) { return data_[operand]; }
  [[nodiscard]] std::byte* data(int operand) const { return data_[operand]; }
  [[nodiscard]] Axis axis(int axis) const { return {extents_[axis], strides_.data() + Index{axis} * count_}; }
  [[nodiscard]] Axis unit_axis() const { return {1, zeros_.data()}; }

  // Axes [begin, end), merged.
  [[nodiscard]] Axes axes(int begin, int end) const {
    Axes axes(count_);
    for (int i = begin; i < end; ++i) axes.push(axis(i));
    axes.merge();
    return axes;
  }

 private:
  int rank_ = 0;
  int count_ = 0;
  Index extents_[kMaxRank]{};
  std::vector<Index> strides_, zeros_;
  std::vector<std::byte*> data_;
};

}  // namespace xrt
