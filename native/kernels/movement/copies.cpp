// Copies between strided blocks. `copy` looks for a vector kernel that suits the strides, first along the
// rows and then along the columns. Failing that, it copies one element at a time.
#include "kernels/covering.h"
#include "kernels/prefetch.h"

namespace xrt::XRT_ISA {
namespace {

template <class T>
void copy_rows(Block to, Block from, Index rows, Index cols) {
  with_lanes<T>(cols, [&]<int Lanes>() {
    for (Index r = 0; r < rows; ++r) {
      T* out = row_of<T>(to, r);
      const T* in = row_of<T>(from, r);
      cover(cols, Lanes, [&](Index c) { write(out + c, read<Pack<T, Lanes>>(in + c)); });
    }
  });
}

void copy_non_temporal(std::byte* to, const std::byte* from, Index bytes) {
  constexpr Index kLine = 64;
  const Index head = lesser(-reinterpret_cast<std::intptr_t>(to) & (kLine - 1), bytes);
  const Index tail = head + (bytes - head) / kLine * kLine;
  if (head > 0) copy_rows<std::uint8_t>({to, 0, 1}, {const_cast<std::byte*>(from), 0, 1}, 1, head);
  for (Index at = head; at < tail; at += kVectorBytes)
    store_non_temporal(to + at, read<Vec<float>>(from + at));
  if (tail < bytes)
    copy_rows<std::uint8_t>({to + tail, 0, 1}, {const_cast<std::byte*>(from) + tail, 0, 1}, 1, bytes - tail);
}

template <class T>
void broadcast_rows(Block to, Block from, Index rows, Index cols) {
  with_lanes<T>(cols, [&]<int Lanes>() {
    for (Index r = 0; r < rows; ++r) {
      T* out = row_of<T>(to, r);
      const auto value = Pack<T, Lanes>{} + *row_of<T>(from, r);
      cover(cols, Lanes, [&](Index c) { write(out + c, value); });
    }
  });
}

// Before AVX-512, bytes and words have cheap shuffles only within 16 bytes.
template <class T>
constexpr int kShuffleLanes = sizeof(T) < 4 ? 16 / sizeof(T) : kLanes<T>;
template <class T>
constexpr int kWideShuffleLanes = kVectorBytes == 64 ? kLanes<T> : kShuffleLanes<T>;

// Elements Skip, Skip + Stride, ... of Stride adjacent vectors.
template <class T, int Stride, int Skip, int kCount>
XRT_INLINE auto every_nth(const T* in) {
  if constexpr (Stride == 2 && sizeof(T) == 4 && kCount == 8) {
    // Some processors are slow to shuffle across the halves of a vector, so the loads do that.
    const auto parts = [&](Index first) XRT_FLAT {
      return read_parts<float, kCount>([&](Index part) XRT_FLAT { return in + first + kCount * part; });
    };
    return std::bit_cast<Pack<T, kCount>>(
        shuffle(parts(0), parts(4), [](int i) { return i / 2 % 2 * kCount + i / 4 * 4 + i % 2 * 2 + Skip; }));
  }
  auto result = read<Pack<T, kCount>>(in);
  unroll<Stride - 1>([&]<int K>(std::integral_constant<int, K>) {
    result = shuffle(result, read<Pack<T, kCount>>(in + (K + 1) * kCount), [](int i) {
      const int source = i * Stride + Skip;
      if (source / kCount == K + 1) return kCount + source % kCount;
      return K == 0 && source < kCount ? source : i;
    });
  });
  return result;
}

// Needs cols > kShuffleLanes. Loads take in the gaps between elements: the first vector's those after its
// elements, and the others' those before, so that nothing outside the row is read.
template <class T, int Stride, int kCount = kWideShuffleLanes<T>>
void copy_strided_rows(Block to, Block from, Index rows, Index cols) {
  if constexpr (kCount > kShuffleLanes<T>) {
    if (cols <= kCount) return copy_strided_rows<T, Stride, kShuffleLanes<T>>(to, from, rows, cols);
  }
  for (Index r = 0; r < rows; ++r) {
    T* out = row_of<T>(to, r);
    const T* in = row_of<T>(from, r);
    if constexpr (Stride < 0) {
      cover(cols, kCount, [&](Index c) {
        const auto value = read<Pack<T, kCount>>(in - c - (kCount - 1));
        write(out + c, shuffle(value, value, [](int i) { return kCount - 1 - i; }));
      });
    } else {
      write(out, every_nth<T, Stride, 0, kCount>(in));
      const auto copy_from = [&](Index at) XRT_FLAT {
        write(out + at, every_nth<T, Stride, Stride - 1, kCount>(in + at * Stride - (Stride - 1)));
      };
      for (Index c = kCount; c < cols - kCount; c += kCount) {
        for (int line = 0; line < kCount * Stride * int{sizeof(T)}; line += 64)
          prefetch_ahead(in + c * Stride, 2 * kLeastPrefetchDistance + line);
        copy_from(c);
      }
      copy_from(cols - kCount);
    }
  }
}

// `to` is dense with Cols columns, and each column of `from` is adjacent.
template <class T, int Cols>
void interleave(Block to, Block from, Index rows) {
  T* __restrict out = row_of<T>(to, 0);
  const T* __restrict in = row_of<T>(from, 0);
  const Index apart = from.col / Index{sizeof(T)};
  for (Index r = 0; r < rows; ++r) unroll<Cols>([&](Index c) { out[r * Cols + c] = in[c * apart + r]; });
}

// The rows of `from` are adjacent, and so are the columns of `to`.
template <class T>
void transpose(Block to, Block from, Index rows, Index cols) {
  constexpr int kSide = 16 / sizeof(T);
  with_lanes<T, kLanes<T>, kSide>(cols, [&]<int Lanes>() {
    cover(cols, Lanes, [&](Index c) {
      cover(rows, kSide, [&](Index r) XRT_FLAT {
        Pack<T, Lanes> lines[kSide];
        read_transposed<T, Lanes>(lines, from.data + r * from.row + c * from.col, from.col);
        unroll<kSide>([&](Index i) { write(row_of<T>(to, r + i) + c, lines[i]); });
      });
    });
  });
}

Block transposed(Block block) { return {block.data, block.col, block.row}; }

// Tries the vector copies for a `to` with adjacent columns.
template <class T>
[[gnu::flatten]] bool copy_to_rows(const Block& to, const Block& from, Index rows, Index cols) {
  constexpr Index kItem = sizeof(T);
  const auto done = [&](auto kernel) { return kernel(to, from, rows, cols), true; };
  if (to.col != kItem) return false;
  if (from.col == kItem) return done(copy_rows<T>);
  if (from.row == kItem && to.row == cols * kItem && cols >= 2 && cols <= 4 && rows >= 16) {
    (cols == 2 ? interleave<T, 2> : cols == 3 ? interleave<T, 3> : interleave<T, 4>)(to, from, rows);
    return true;
  }
  if (from.col == 0) return done(broadcast_rows<T>);
  if (from.row == kItem && lesser(rows, cols) * kItem >= 16) return done(transpose<T>);
  if (cols <= kShuffleLanes<T>) return false;
  if (from.col == -kItem) return done(copy_strided_rows<T, -1>);
  if (from.col == 2 * kItem) return done(copy_strided_rows<T, 2>);
  if (from.col == 3 * kItem) return done(copy_strided_rows<T, 3>);
  return from.col == 4 * kItem && done(copy_strided_rows<T, 4>);
}

template <class T>
void copy(Block to, Block from, Index rows, Index cols) {
  if (rows == 0 || cols == 0) return;
  if (cols > 1 && copy_to_rows<T>(to, from, rows, cols)) return;
  if (rows > 1 && copy_to_rows<T>(transposed(to), transposed(from), cols, rows)) return;
  if (cols < 8 && rows > cols) {
    to = transposed(to);
    from = transposed(from);
    const Index longer = rows;
    rows = cols;
    cols = longer;
  }
  for (Index r = 0; r < rows; ++r) {
    auto* out = row_of<std::byte>(to, r);
    const auto* in = row_of<std::byte>(from, r);
#pragma GCC unroll 4
    for (Index c = 0; c < cols; ++c) write(out + c * to.col, read<T>(in + c * from.col));
  }
}

[[gnu::flatten]] void copy_segments(Block to, Block from, const Index* offsets, Index rows, Index segments,
                                    Index bytes) {
  with_lanes<std::uint8_t>(bytes, [&]<int Lanes>() {
    for (Index r = 0; r < rows; ++r) {
      auto* out = row_of<std::byte>(to, r);
      for (Index s = 0; s < segments; ++s, out += bytes) {
        const std::byte* in = row_of<std::byte>(from, r) + offsets[s];
        cover(bytes, Lanes, [&](Index at) { write(out + at, read<Pack<std::uint8_t, Lanes>>(in + at)); });
      }
    }
  });
}

}  // namespace

void add_copies(Kernels& kernels, Registry& /*registry*/) {
  kernels.copy_non_temporal = copy_non_temporal;
  kernels.copy_segments = copy_segments;
  for_each_type(Unsigned{}, [&]<class T>() { kernels.copiers[std::countr_zero(sizeof(T))].copy = copy<T>; });
}

}  // namespace xrt::XRT_ISA
