"""Compiles every .pyx in fastmf/_kernels; those named after an instruction set get its flags."""

import os
import platform
import sys
import sysconfig
import tempfile
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CCompilerError, PlatformError

KERNELS = Path("src/fastmf/_kernels")
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "initializedcheck": False,
    "cdivision": True,
}
# The compiler may neither fuse nor reorder arithmetic: the extended-precision sums depend on each rounding.
GCC_FLAGS = {
    "all": ["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fno-wrapv"],
    "avx2": ["-mavx2", "-mfma"],
    "avx512": ["-mavx512f", "-mavx512dq", "-mavx512vl", "-mavx512bw", "-mfma"],
}
MSVC_FLAGS = {"all": ["/O2", "/fp:precise", "/utf-8"], "avx2": ["/arch:AVX2"], "avx512": ["/arch:AVX512"]}
X86 = platform.machine().lower() in ("x86_64", "amd64")
# One wheel serves Python 3.11 and later. Free-threaded builds have no such interface.
STABLE_ABI = not sysconfig.get_config_var("Py_GIL_DISABLED")
NO_OPENMP = """fastmf needs a C compiler with OpenMP, and a small OpenMP program did not build.
  Linux:   use GCC, or give Clang its runtime (Debian: apt install libomp-dev)
  macOS:   brew install libomp, then
           export CPPFLAGS="-I$(brew --prefix libomp)/include" LDFLAGS="-L$(brew --prefix libomp)/lib"
  Windows: install Visual Studio's C++ build tools"""


class BuildKernels(build_ext):
    def build_extensions(self):
        if self.compiler.compiler_type == "msvc":
            flags, compiling, linking = MSVC_FLAGS, ["/openmp"], []
        elif sys.platform == "darwin":
            flags, compiling, linking = GCC_FLAGS, ["-Xpreprocessor", "-fopenmp"], ["-lomp"]
        else:
            flags, compiling, linking = GCC_FLAGS, ["-fopenmp"], ["-fopenmp"]
        self.require_openmp(compiling, linking)

        self.parallel = self.parallel or os.cpu_count()
        translated = cythonize(
            self.extensions, nthreads=self.parallel, compiler_directives=DIRECTIVES, build_dir="build"
        )
        overrides = os.environ.get("FASTMF_FLAGS", "").split()
        for extension, in_c in zip(self.extensions, translated, strict=True):
            target = flags.get(extension.name.rpartition(".")[2], [])
            extension.sources = in_c.sources
            extension.extra_compile_args = [*flags["all"], *target, *compiling, *overrides]
            extension.extra_link_args = [*linking, *overrides]
        super().build_extensions()

    def require_openmp(self, compiling, linking):
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder) / "openmp.c"
            source.write_text(
                "#include <omp.h>\nint main(void) { return omp_get_max_threads() > _OPENMP; }\n"
            )
            try:
                objects = self.compiler.compile([str(source)], folder, extra_postargs=compiling)
                self.compiler.link_shared_object(objects, "openmp.so", folder, extra_postargs=linking)
            except CCompilerError as error:
                raise PlatformError(NO_OPENMP) from error


if __name__ == "__main__":  # Cython's worker processes may import this file.
    setup(
        ext_modules=[
            Extension(
                ".".join(source.with_suffix("").parts[1:]),
                [source.as_posix()],
                include_dirs=[KERNELS.as_posix(), source.parent.as_posix()],
                depends=[header.as_posix() for header in sorted(KERNELS.rglob("*.h"))],
                define_macros=[("Py_LIMITED_API", "0x030B0000")] if STABLE_ABI else [],
                py_limited_api=STABLE_ABI,
            )
            for source in sorted(KERNELS.rglob("*.pyx"))
            if X86 or source.stem not in ("avx2", "avx512")
        ],
        cmdclass={"build_ext": BuildKernels},
        options={"bdist_wheel": {"py_limited_api": "cp311"}} if STABLE_ABI else {},
    )
