// Gathers by offsets: each row's elements lie at the same list of byte offsets from the row's start.
//
// Elements that lie close together are loaded as 16-byte windows and shuffled into place. Others are loaded
// one by one.
#include "kernels/covering.h"

namespace xrt::XRT_ISA {
namespace {

// Several elements are put together for each store, since stores would be the limit.
template <class T>
[[gnu::flatten]] void gather_singly(Block to, Block from, const Index* offsets, Index rows, Index cols) {
  constexpr int kMost = sizeof(T) < 8 ? 4 : 2;
  with_lanes<T, kMost>(cols, [&]<int Lanes>() {
    cover(cols, Lanes, [&](Index c) {
      Index places[Lanes];
      unroll<Lanes>([&](Index i) { places[i] = offsets[c + i]; });
      for (Index r = 0; r < rows; ++r) {
        Pack<T, Lanes> elements{};
        unroll<Lanes>([&](Index i) { elements[i] = read<T>(row_of<std::byte>(from, r) + places[i]); });
        write(row_of<T>(to, r) + c, elements);
      }
    });
  });
}

using Word = std::uint32_t;

// Up to two vectors of elements, which lie within as many 16-byte windows as fill two vectors.
struct Windows {
  static constexpr int kMost = 2 * kVectorBytes / 16;

  // Takes as many elements as fit. No window passes `end`.
  Windows(const Index* offsets, Index available, Index item, Index end) {
    int used = 0;
    for (; count < available && words < 2 * kLanes<Word>; ++count) {
      const Index offset = offsets[count];
      int found = used - 1;
      while (found >= 0 && (offset < starts[found] || offset + item > starts[found] + 16)) --found;
      if (found < 0 && used == kMost) break;
      if (found < 0) starts[found = used++] = lesser(offset, end - 16);
      for (Index at = 0; at < item; at += 4)
        sources[words++] = (16 * found + offset - starts[found] + at) / 4;
    }
    for (; used < kMost; ++used) starts[used] = starts[0];
  }

  Index starts[kMost]{};
  Word sources[2 * kLanes<Word>]{};
  Index count = 0, words = 0;
};

[[gnu::flatten]] void gather_through(const Windows& windows, Block to, Block from, Index rows) {
  const auto chooser = [&](Index first) {
    const auto sources = read<Vec<Word>>(windows.sources + first);
    return [in_first = sources < Word{kLanes<Word>}, lanes = sources & Word{kLanes<Word> - 1}](Vec<Word> a,
                                                                                               Vec<Word> b) {
      return xsimd::select(in_first, xsimd::swizzle(a, lanes), xsimd::swizzle(b, lanes));
    };
  };
  const Index last = windows.words - kLanes<Word>;
  auto choose_first = chooser(0);
  auto choose_last = chooser(last);
  Index starts[Windows::kMost];
  unroll<Windows::kMost>([&](Index i) { starts[i] = windows.starts[i]; });
  for (Index r = 0; r < rows; ++r, from.data += from.row) {
    const auto gathered = [&](Index first) {
      return std::bit_cast<Vec<Word>>(
          read_parts<Word, kLanes<Word>>([&](Index i) { return from.data + starts[first + i]; }));
    };
    const Vec<Word> a = gathered(0);
    const Vec<Word> b = gathered(Windows::kMost / 2);
    write(row_of<Word>(to, r), choose_first(a, b));
    write(row_of<Word>(to, r) + last, choose_last(a, b));
  }
}

template <class T>
void gather(Block to, Block from, const Index* offsets, Index rows, Index cols) {
  constexpr Index kItem = sizeof(T);
  constexpr Index kRowsThatRepay = 16;  // with fewer, the search for windows costs more than it saves
  Index done = 0;
  if (kItem >= 4 && kVectorBytes > 16 && rows >= kRowsThatRepay && cols >= kLanes<T>) {
    Index low = offsets[0];
    Index end = low;
    for (Index c = 0; c < cols; ++c) {
      low = lesser(low, offsets[c]);
      end = -lesser(-end, -offsets[c] - kItem);
    }
    // A window may take in a gap between elements, so no gap may be as large as a page.
    while (done < cols && end - low >= 16 && end - low <= 4096) {
      const Index first = lesser(done, cols - kLanes<T>);
      const Windows windows(offsets + first, cols - first, kItem, end);
      if (windows.count < kLanes<T>) break;
      gather_through(windows, {to.data + first * kItem, to.row, to.col}, from, rows);
      done = first + windows.count;
    }
  }
  if (done < cols)
    gather_singly<T>({to.data + done * kItem, to.row, to.col}, from, offsets + done, rows, cols - done);
}

}  // namespace

void add_gathers(Kernels& kernels, Registry& /*registry*/) {
  for_each_type(Unsigned{},
                [&]<class T>() { kernels.copiers[std::countr_zero(sizeof(T))].gather = gather<T>; });
}

}  // namespace xrt::XRT_ISA
