from fastmf._kernels.baseline import *  # noqa: F403
