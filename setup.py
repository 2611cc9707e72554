"""Compiles every .pyx in fastmf/_kernels; those named after an instruction set get its flags."""

import platform
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

KERNELS = Path("src/fastmf/_kernels")
TARGETS = {
    "avx2": ["-mavx2", "-mfma"],
    "avx512": ["-mavx512f", "-mavx512dq", "-mavx512vl", "-mavx512bw", "-mfma"],
}
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "initializedcheck": False,
    "cdivision": True,
}

extensions = [
    Extension(
        f"fastmf._kernels.{source.stem}",
        [source.as_posix()],
        include_dirs=[KERNELS.as_posix()],
        depends=[header.as_posix() for header in KERNELS.glob("*.h")],
        extra_compile_args=["-O3", "-g0", "-fopenmp", "-ffp-contract=off", "-fno-math-errno", "-fno-wrapv", *TARGETS.get(source.stem, [])],
        extra_link_args=["-fopenmp"],
    )
    for source in sorted(KERNELS.glob("*.pyx"))
    if source.stem not in TARGETS or platform.machine().lower() in ("x86_64", "amd64")
]
setup(ext_modules=cythonize(extensions, compiler_directives=DIRECTIVES, build_dir="build"))
