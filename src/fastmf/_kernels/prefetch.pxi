cdef extern from *:
    """
    #if defined(__GNUC__)
    #define fastmf_prefetch(address) __builtin_prefetch(address)
    #else
    #define fastmf_prefetch(address)
    #endif
    """
    void prefetch "fastmf_prefetch"(const void* address) noexcept nogil
