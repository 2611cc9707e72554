from fastmf._kernels.float64.baseline import *  # noqa: F403
