from fastmf._kernels.float32.baseline import *  # noqa: F403
