# Builds trap.so from trap.cpp and the processor of Bochs. Run it in a configured source tree of Bochs 3.0.
HERE := $(dir $(lastword $(MAKEFILE_LIST)))
CXXFLAGS := -O1 -w -fPIC -fno-semantic-interposition -I. -idirafter cpu -Iinstrument/stubs
# The instructions that compilers emit.
PARTS := access arith* bit* bmi* cpu ctrl_xfer64 data_xfer* flag_ctrl* load logical* mult* proc_ctrl shift* sse* \
	stack64 string wide_int decoder/fetchdecode* fpu/fpu_compare \
	$(addprefix avx/,avx avx2 avx512* avx_cvt avx_fma avx_ne_convert avx_pfp gather)
OBJECTS := $(patsubst %.cc,%.o,$(wildcard $(PARTS:%=cpu/%.cc)))
FLOATS := cpu/softfloat3e/libsoftfloat.a

trap.so: $(HERE)trap.cpp processor.o $(FLOATS)
	$(CXX) $(CXXFLAGS) -O2 -std=c++20 -march=x86-64-v3 -ftls-model=initial-exec -shared -o $@ \
		-Wl,-Bsymbolic,--wrap=_Z10f32_mulAddjjjhP18softfloat_status_t,--whole-archive $^ -Wl,--no-whole-archive

# All its symbols are weak, so that trap.cpp can replace some, and the rest of the machine can be missing.
processor.o: $(OBJECTS)
	$(LD) -r $^ -o $@
	objcopy --weaken $@

$(FLOATS):
	$(MAKE) -C $(@D) CXX="$(CXX) -fPIC -fno-semantic-interposition"
