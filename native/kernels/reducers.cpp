// Reductions in the one order that kernels.h describes.
#include "kernels/combiners.h"

namespace xrt::XRT_ISA {
namespace {

template <Combine kHow, class T>
struct Reduction {
  static constexpr Combiner<kHow, T> combine{};
  static constexpr T kIdentity = Combiner<kHow, T>::kIdentity;
  // Only bytes have more lanes than kReduceLanes, and for integers the order does not matter.
  static constexpr int kVectors = kLanes<T> < kReduceLanes ? kReduceLanes / kLanes<T> : 1;
  static constexpr Index kStep = kVectors * kLanes<T>;

  struct Lanes {
    Vec<T> part[kVectors];
  };

  XRT_INLINE static Lanes joined(Lanes a, const Lanes& b) {
    unroll<kVectors>([&](Index v) { a.part[v] = combine(a.part[v], b.part[v]); });
    return a;
  }

  XRT_INLINE static Lanes chunk(const T* in, Index count) {
    const Vec<T> identity(kIdentity);
    Lanes total;
    unroll<kVectors>([&](Index v) { total.part[v] = identity; });
    for (; count >= kStep; count -= kStep, in += kStep) {
      unroll<kVectors>(
          [&](Index v) { total.part[v] = combine(total.part[v], read<Vec<T>>(in + v * kLanes<T>)); });
    }
    unroll<kVectors>([&](Index v) {
      const Index left = count - v * kLanes<T>;
      if (left > 0) total.part[v] = combine(total.part[v], load_first(in + v * kLanes<T>, left, identity));
    });
    return total;
  }

  XRT_INLINE static T folded(Lanes lanes) {
    unroll<std::countr_zero(unsigned{kVectors})>([&]<int Round>(std::integral_constant<int, Round>) {
      constexpr int kHalf = kVectors >> (Round + 1);
      unroll<kHalf>([&](Index v) { lanes.part[v] = combine(lanes.part[v], lanes.part[v + kHalf]); });
    });
    return fold_lanes(lanes.part[0], combine);
  }

  [[gnu::flatten]] static void rows(std::byte* out, const std::byte* in, Index pitch, Index rows,
                                    Index length) {
    auto* results = reinterpret_cast<T*>(out);
    for (Index r = 0; r < rows; ++r) {
      const auto* row = reinterpret_cast<const T*>(in + r * pitch);
      Lanes stack[56];
      int depth = 0;
      Index start = 0;
      for (Index done = 0; start + kReduceChunk < length; start += kReduceChunk, ++done) {
        Lanes total = chunk(row + start, kReduceChunk);
        for (Index carry = done; carry % 2 == 1; carry /= 2) total = joined(stack[--depth], total);
        stack[depth++] = total;
      }
      Lanes total = chunk(row + start, length - start);
      while (depth > 0) total = joined(stack[--depth], total);
      results[r] = folded(total);
    }
  }

  // Combines `repeats` runs of `count` elements, each `pitch` bytes after the last, into `total`.
  [[gnu::flatten, gnu::noinline]] static void accumulate(T* total, bool fresh, const std::byte* in,
                                                         Index count, Index repeats, Index pitch) {
    const Vec<T> identity(kIdentity);
    const auto run = [&](Index r) { return reinterpret_cast<const T*>(in + r * pitch); };
    Index at = 0;
    for (; at + 2 * kLanes<T> <= count; at += 2 * kLanes<T>) {
      Vec<T> low = fresh ? identity : read<Vec<T>>(total + at);
      Vec<T> high = fresh ? identity : read<Vec<T>>(total + at + kLanes<T>);
      for (Index r = 0; r < repeats; ++r) {
        low = combine(low, read<Vec<T>>(run(r) + at));
        high = combine(high, read<Vec<T>>(run(r) + at + kLanes<T>));
      }
      write(total + at, low);
      write(total + at + kLanes<T>, high);
    }
    for (; at < count; at += kLanes<T>) {
      Vec<T> rest = fresh ? identity : load_first(total + at, count - at, identity);
      for (Index r = 0; r < repeats; ++r) rest = combine(rest, load_first(run(r) + at, count - at, identity));
      store_first(total + at, count - at, rest);
    }
  }

  static void merge(std::byte* into, const std::byte* from, Index count) {
    accumulate(reinterpret_cast<T*>(into), false, from, count, 1, 0);
  }

  // Four whole chunks of one row at a time, in registers: their chains overlap, and they join as the stack
  // would.
  [[gnu::flatten, gnu::noinline]] static void feed_chunks(T* stack, std::uint64_t done, const T* in,
                                                          Index chunks) {
    for (; chunks >= 4; chunks -= 4, done += 4, in += 4 * kReduceChunk) {
      Lanes total;
      unroll<kVectors>([&](Index v) {
        const Vec<T> identity(kIdentity);
        Vec<T> sums[4] = {identity, identity, identity, identity};
        for (Index at = v * kLanes<T>; at < kReduceChunk; at += kStep) {
          unroll<4>([&](Index c) { sums[c] = combine(sums[c], read<Vec<T>>(in + c * kReduceChunk + at)); });
        }
        total.part[v] = combine(combine(sums[0], sums[1]), combine(sums[2], sums[3]));
      });
      if constexpr (kStep > kReduceLanes) {
        const auto lanes = std::bit_cast<Pack<T>>(total.part[0]);
        total.part[0] =
            combine(total.part[0],
                    std::bit_cast<Vec<T>>(shuffle(lanes, lanes, [](int i) { return i ^ kReduceLanes; })));
      }
      T* top = stack + std::popcount(done) * kReduceLanes;
      __builtin_memcpy(top, &total, kReduceLanes * sizeof(T));
      for (std::uint64_t carry = done / 4; carry % 2 == 1; carry /= 2, top -= kReduceLanes) {
        unroll<kVectors>([&](Index v) {
          T* below = top - kReduceLanes + v * kLanes<T>;
          const auto part = [&](const T* from) { return load_first(from, kReduceLanes, Vec<T>(kIdentity)); };
          store_first(below, kReduceLanes, combine(part(below), part(below + kReduceLanes)));
        });
      }
    }
  }

  static void feed(std::byte* stack, Index position, const std::byte* in, Index pitch, Index rows,
                   Index cols) {
    const Index entry = kReduceLanes * cols;
    const Index end = position + rows;
    while (position < end) {
      auto done = static_cast<std::uint64_t>(position) / kReduceChunk;
      if (cols == 1 && pitch == sizeof(T) && position % (4 * kReduceChunk) == 0 &&
          end - position >= 4 * kReduceChunk) {
        const Index count = (end - position) & -(4 * kReduceChunk);
        feed_chunks(reinterpret_cast<T*>(stack), done, reinterpret_cast<const T*>(in), count / kReduceChunk);
        position += count;
        in += count * pitch;
        continue;
      }
      const Index within = position & (kReduceChunk - 1);
      const Index lane = position & (kReduceLanes - 1);
      const Index room = lesser(end - position, kReduceChunk - within);
      const Index lanes = lesser(room, kReduceLanes - lane);
      const Index repeats = lanes == kReduceLanes ? room / kReduceLanes : 1;
      const bool fresh = within < kReduceLanes;
      T* top = reinterpret_cast<T*>(stack) + std::popcount(done) * entry;
      if (pitch == cols * Index{sizeof(T)}) {
        accumulate(top + lane * cols, fresh, in, lanes * cols, repeats, kReduceLanes * pitch);
      } else {
        for (Index l = 0; l < lanes; ++l) {
          accumulate(top + (lane + l) * cols, fresh, in + l * pitch, cols, repeats, kReduceLanes * pitch);
        }
      }
      position += lanes * repeats;
      in += lanes * repeats * pitch;
      if (position % kReduceChunk != 0) continue;
      for (; done % 2 == 1; done /= 2, top -= entry) {
        accumulate(top - entry, false, reinterpret_cast<std::byte*>(top), entry, 1, 0);
      }
    }
  }

  static void fold(std::byte* partial, Index lanes, Index cols) {
    for (Index half = kReduceLanes / 2; half > 0; half /= 2) {
      if (lanes > half) merge(partial, partial + half * cols * sizeof(T), (lanes - half) * cols);
      lanes = lesser(lanes, half);
    }
    // A sum starts from +0, which shows only when every term is -0.
    if constexpr (kHow == Combine::sum && std::is_floating_point_v<T>) {
      accumulate(reinterpret_cast<T*>(partial), true, partial, cols, 1, 0);
    }
  }
};

template <Combine kHow, class T>
void add(Kernels& kernels) {
  using Kernel = Reduction<kHow, std::conditional_t<(kHow < Combine::max), Wrapping<T>, T>>;
  kernels.reducers[static_cast<int>(kHow)][static_cast<int>(dtype_of<T>)] = {Kernel::rows, Kernel::feed,
                                                                             Kernel::merge, Kernel::fold};
}

}  // namespace

void add_reducers(Kernels& kernels) {
  for_each_type(Numbers{}, [&]<class T>() {
    add<Combine::sum, T>(kernels);
    add<Combine::prod, T>(kernels);
    add<Combine::max, T>(kernels);
    add<Combine::min, T>(kernels);
  });
  for_each_type(Floats{}, [&]<class T>() {
    add<Combine::fmax, T>(kernels);
    add<Combine::fmin, T>(kernels);
  });
}

}  // namespace xrt::XRT_ISA
