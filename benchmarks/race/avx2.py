"""How to hold the peers to AVX2, on a CPU that has more."""

ENVIRONMENT = {
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "OPENBLAS_CORETYPE": "Haswell",
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "",  # or else it adds the host's
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "TORCHINDUCTOR_CPP_MARCH": "haswell",
    # Our backend uses AVX-VNNI where the CPU has it, so OpenVINO and PyTorch may too.
    "ONEDNN_MAX_CPU_ISA": "AVX2_VNNI",
    "OV_CPU_MAX_ISA": "AVX2_VNNI",
}
UNHELD = ("onnxruntime", "xnnpack", "ncnn", "llama_cpp")  # only another build would hold these
