// Preloaded into a process on a CPU with AVX2, this runs AVX-512 and VNNI code on the processor of Bochs.
// An illegal instruction starts the emulation, in the process's own memory. It ends at the first call or
// return at which the real registers can hold ZMM0 to ZMM15, so Python and the rest of the runtime keep their
// speed.
#include <cpuid.h>
#include <signal.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <mutex>
#include <string_view>

// clang-format off
#include "bochs.h"
#include "cpu.h"
#include "cpu/cpuid.h"
#include "decoder/ia_opcodes.h"
#include "softfloat3e/include/softfloat.h"
// clang-format on

int fetchDecode64(const Bit8u* code, bxInstruction_c* instruction, unsigned available);

namespace {

[[noreturn]] void fail(const char* why) {
  fprintf(stderr, "emulation failed at %#llx: %s\n", static_cast<unsigned long long>(bx_cpu.prev_rip), why);
  abort();
}

template <class T>
T& at(bx_address address, unsigned alignment = 1) {
  if (address % alignment != 0) fail("a misaligned access");
  return *reinterpret_cast<T*>(address);
}

bx_address modified_address;
Bit64u modified_value;

}  // namespace

// What the instructions need from the rest of the machine.

logfunctions::logfunctions() {}
logfunctions::~logfunctions() {}
void logfunctions::ldebug(const char*, ...) {}
void logfunctions::error(const char* format, ...) { fail(format); }
void logfunctions::panic(const char* format, ...) { fail(format); }
BX_CPU_C::BX_CPU_C(unsigned) {}
BX_CPU_C::~BX_CPU_C() {}
BX_CPU_C bx_cpu;
void BX_CPU_C::exception(unsigned, Bit16u) { fail("an exception"); }
void BX_CPU_C::BxError(bxInstruction_c*) { fail("an instruction that this CPU lacks"); }
bool BX_CPU_C::IsCanonicalAccess(bx_address address, unsigned, bool) { return IsCanonical(address); }
bool bx_cpuid_t::support_avx10_512() const { return true; }

#define SCALAR_ACCESS(name, T)                                                                          \
  T BX_CPU_C::read_linear_##name(unsigned, bx_address from) { return at<T>(from); }                     \
  void BX_CPU_C::write_linear_##name(unsigned, bx_address to, T value) { at<T>(to) = value; }           \
  T BX_CPU_C::stack_read_##name(bx_address from) { return at<T>(from); }                                \
  void BX_CPU_C::stack_write_##name(bx_address to, T value) { at<T>(to) = value; }                      \
  T BX_CPU_C::read_RMW_linear_##name(unsigned, bx_address from) {                                       \
    return modified_value = at<T>(modified_address = from);                                             \
  }                                                                                                     \
  void BX_CPU_C::write_RMW_linear_##name(T value) {                                                     \
    if (!__sync_bool_compare_and_swap(&at<T>(modified_address), modified_value, value)) fail("a race"); \
  }
SCALAR_ACCESS(byte, Bit8u)
SCALAR_ACCESS(word, Bit16u)
SCALAR_ACCESS(dword, Bit32u)
SCALAR_ACCESS(qword, Bit64u)

#define VECTOR_ACCESS(name, T, alignment)                                       \
  void BX_CPU_C::read_linear_##name(unsigned, bx_address from, T* value) {      \
    memcpy(value, &at<char>(from, alignment), sizeof(T));                       \
  }                                                                             \
  void BX_CPU_C::write_linear_##name(unsigned, bx_address to, const T* value) { \
    memcpy(&at<char>(to, alignment), value, sizeof(T));                         \
  }
VECTOR_ACCESS(xmmword, BxPackedXmmRegister, 1)
VECTOR_ACCESS(ymmword, BxPackedYmmRegister, 1)
VECTOR_ACCESS(zmmword, BxPackedZmmRegister, 1)
VECTOR_ACCESS(xmmword_aligned, BxPackedXmmRegister, 16)
VECTOR_ACCESS(ymmword_aligned, BxPackedYmmRegister, 32)
VECTOR_ACCESS(zmmword_aligned, BxPackedZmmRegister, 64)

// Products spend their time here, so the usual case goes to the real CPU. It sets no flags, which no kernel
// reads.
using MultiplyAdd = float32(float32, float32, float32, uint8_t, softfloat_status_t*);
MultiplyAdd in_software asm("__real__Z10f32_mulAddjjjhP18softfloat_status_t");
MultiplyAdd multiply_add asm("__wrap__Z10f32_mulAddjjjhP18softfloat_status_t");
float32 multiply_add(float32 a, float32 b, float32 c, uint8_t negations, softfloat_status_t* status) {
  const float sum = std::fma(std::bit_cast<float>(a), std::bit_cast<float>(b), std::bit_cast<float>(c));
  const bool usual = negations == 0 && status->softfloat_roundingMode == softfloat_round_near_even &&
                     !status->softfloat_denormals_are_zeros && !status->softfloat_flush_underflow_to_zero;
  return usual && !std::isnan(sum) ? std::bit_cast<float32>(sum) : in_software(a, b, c, negations, status);
}

namespace {

bool has_avx512, has_vnni;

// tools/emulate replaces each CPUID in the extension by UD2, and each XGETBV by UD1.
bool answer_about_features(greg_t* registers) {
  const std::string_view code(&at<char>(registers[REG_RIP]), 3);
  if (code == "\x0f\xb9\xd0") {
    registers[REG_RAX] = has_avx512 ? 0xe7 : 0x07;
    registers[REG_RDX] = 0;
    registers[REG_RIP] += 3;
    return true;
  }
  if (!code.starts_with("\x0f\x0b")) return false;
  const unsigned leaf = registers[REG_RAX], subleaf = registers[REG_RCX];
  unsigned a, b, c, d;
  __cpuid_count(leaf, subleaf, a, b, c, d);
  if (leaf == 7 && subleaf == 0) {
    const unsigned avx512 = bit_AVX512F | bit_AVX512BW | bit_AVX512CD | bit_AVX512DQ | bit_AVX512VL;
    a = 1;
    b = has_avx512 ? b | avx512 : b & ~avx512;
    c = has_avx512 && has_vnni ? bit_AVX512VNNI : 0;
  }
  if (leaf == 7 && subleaf == 1) a = has_vnni && !has_avx512 ? bit_AVXVNNI : 0;
  registers[REG_RAX] = a, registers[REG_RBX] = b, registers[REG_RCX] = c, registers[REG_RDX] = d;
  registers[REG_RIP] += 2;
  return true;
}

bxInstruction_c& decoded(bx_address address) {
  static struct {
    bx_address address;
    bxInstruction_c instruction;
  } cache[1 << 18];
  auto& entry = cache[address % std::size(cache)];
  if (entry.address != address) {
    entry = {address, {}};
    fetchDecode64(&at<Bit8u>(address), &entry.instruction, 15);
    bx_cpu.assignHandler(&entry.instruction, bx_cpu.fetchModeMask);
    if (entry.instruction.execute1 == nullptr) fail("an instruction that the Makefile leaves out");
  }
  return entry.instruction;
}

bool fits_in_real_registers() {
  return std::all_of(bx_cpu.vmm, bx_cpu.vmm + 16, [](const BxPackedZmmRegister& zmm) {
    return (zmm.vmm64u(4) | zmm.vmm64u(5) | zmm.vmm64u(6) | zmm.vmm64u(7)) == 0;
  });
}

void emulate() {
  Bit64u& next = bx_cpu.gen_reg[BX_64BIT_REG_RIP].rrx;
  for (;;) {
    bxInstruction_c& instruction = decoded(bx_cpu.prev_rip = next);
    next += instruction.ilen();
    instruction.execute1(&instruction);
    const unsigned opcode = instruction.getIaOpcode();
    const bool leaves = opcode == BX_IA_RET_Op64 || opcode == BX_IA_CALL_Jq || opcode == BX_IA_CALL_Eq;
    if (leaves && fits_in_real_registers()) return;
  }
}

// Copies a thread's registers to Bochs, or back.
void transfer(mcontext_t& context, bool to_bochs) {
  const auto copy = [&](void* bochs, void* thread, size_t size) {
    to_bochs ? memcpy(bochs, thread, size) : memcpy(thread, bochs, size);
  };
  constexpr int kOrder[] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI, REG_R8,
                            REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
  for (int i = 0; i < 17; ++i) copy(&bx_cpu.gen_reg[i], &context.gregs[kOrder[i]], 8);

  auto& saved = *reinterpret_cast<_xstate*>(context.fpregs);
  // XSAVE may skip the halves that are all zero.
  if ((saved.xstate_hdr.xstate_bv & 2) == 0) memset(saved.fpstate._xmm, 0, sizeof saved.fpstate._xmm);
  if ((saved.xstate_hdr.xstate_bv & 4) == 0) saved.ymmh = {};
  saved.xstate_hdr.xstate_bv |= 6;
  for (int i = 0; i < 16; ++i) {
    copy(&bx_cpu.vmm[i].vmm128(0), &saved.fpstate._xmm[i], 16);
    copy(&bx_cpu.vmm[i].vmm128(1), &saved.ymmh.ymmh_space[4 * i], 16);
  }
  copy(&bx_cpu.mxcsr.mxcsr, &saved.fpstate.mxcsr, 4);

  thread_local char high_vectors[16 * 64], masks[8 * 8];
  copy(bx_cpu.vmm + 16, high_vectors, sizeof high_vectors);
  copy(bx_cpu.opmask, masks, sizeof masks);

  greg_t& flags = context.gregs[REG_EFL];
  if (to_bochs) {
    bx_cpu.setEFlagsOSZAPC(flags);
    bx_cpu.sregs[BX_SEG_REG_FS].cache.u.segment.base =
        reinterpret_cast<bx_address>(__builtin_thread_pointer());
  } else {
    flags = (flags & ~greg_t{EFlagsOSZAPCMask}) | (bx_cpu.read_eflags() & EFlagsOSZAPCMask);
  }
}

void on_illegal_instruction(int, siginfo_t*, void* pointer) {
  auto& context = *static_cast<ucontext_t*>(pointer);
  if (answer_about_features(context.uc_mcontext.gregs)) return;
  // The emulated code needs the thread's stack. So give this handler another, and let the instruction trap
  // again.
  if (context.uc_stack.ss_size == 0) {
    constexpr size_t kSize = 1 << 18;
    context.uc_stack = {mmap(nullptr, kSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 0,
                        kSize};
    return;
  }
  static std::mutex one_processor;
  const std::scoped_lock lock(one_processor);
  transfer(context.uc_mcontext, true);
  emulate();
  transfer(context.uc_mcontext, false);
}

// XRT_EMULATE is avx512, avx512-vnni or avx-vnni.
const bool installed = [] {
  const std::string_view machine = getenv("XRT_EMULATE");
  has_avx512 = machine.starts_with("avx512");
  has_vnni = machine.ends_with("vnni");
  const auto enable = [](std::initializer_list<unsigned> features) {
    for (const unsigned feature : features)
      bx_cpu.ia_extensions_bitmask[feature / 32] |= 1U << (feature % 32);
  };
  enable({BX_ISA_386,    BX_ISA_486,    BX_ISA_PENTIUM, BX_ISA_P6,      BX_ISA_LONG_MODE,
          BX_ISA_SSE,    BX_ISA_SSE2,   BX_ISA_SSE3,    BX_ISA_SSSE3,   BX_ISA_SSE4_1,
          BX_ISA_SSE4_2, BX_ISA_POPCNT, BX_ISA_MOVBE,   BX_ISA_LZCNT,   BX_ISA_BMI1,
          BX_ISA_BMI2,   BX_ISA_AVX,    BX_ISA_AVX2,    BX_ISA_AVX_FMA, BX_ISA_AVX_F16C});
  if (has_avx512) enable({BX_ISA_AVX512, BX_ISA_AVX512_BW, BX_ISA_AVX512_CD, BX_ISA_AVX512_DQ});
  if (has_vnni) enable({has_avx512 ? BX_ISA_AVX512_VNNI : BX_ISA_AVX_VNNI});
  bx_cpu.init_FetchDecodeTables();
  bx_cpu.cpu_mode = BX_MODE_LONG_64;
  bx_cpu.linaddr_width = 48;
  bx_cpu.fetchModeMask = ~0U;
  bx_cpu.mxcsr_mask = 0xffff;

  struct sigaction action = {};
  action.sa_sigaction = on_illegal_instruction;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  return sigaction(SIGILL, &action, nullptr) == 0;
}();

}  // namespace
