# Reading a dense matrix where it lies in the caller's memory, in any layout, as float32 or float64.

ctypedef struct Matrix:
    void* data
    Py_ssize_t rows, columns, row_step, column_step
    bint single


cdef Matrix view(object array) except *:
    """Of an aligned float array that the caller keeps alive. A vector is a column, and None has no data."""
    cdef Py_buffer buffer
    cdef Matrix M = Matrix(NULL, 0, 1, 0, 0, False)
    if array is not None:
        PyObject_GetBuffer(array, &buffer, PyBUF_STRIDES)
        M.data, M.single = buffer.buf, buffer.itemsize == 4
        M.rows, M.row_step = buffer.shape[0], buffer.strides[0] // buffer.itemsize
        if buffer.ndim == 2:
            M.columns, M.column_step = buffer.shape[1], buffer.strides[1] // buffer.itemsize
        PyBuffer_Release(&buffer)
    return M


cdef inline double at(Matrix M, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    if M.single:
        return (<const float*> M.data)[i * M.row_step + j * M.column_step]
    return (<const double*> M.data)[i * M.row_step + j * M.column_step]


cdef inline double entry_or(Matrix vector, Py_ssize_t i, double absent) noexcept nogil:
    return (<const double*> vector.data)[i * vector.row_step] if vector.data else absent


cdef inline void prefetch_share(Matrix M, Py_ssize_t start, Py_ssize_t rows, Py_ssize_t j) noexcept nogil:
    """Ask for the j-th of `M.columns` shares of the memory that these rows lie in, if M is contiguous."""
    cdef Py_ssize_t size = 4 if M.single else 8, offset
    cdef Py_ssize_t first = start * M.row_step + j * (M.column_step if M.row_step == 1 else rows)
    for offset from 0 <= offset < rows * size by 64:
        prefetch(<const char*> M.data + first * size + offset)


cdef inline double* on_line(double* memory) noexcept nogil:
    """The start of the next cache line, at most 7 entries on."""
    return memory + (-<size_t> memory) % 64 // sizeof(double)


cdef inline double row_times(Matrix A, Py_ssize_t i, const double* x) noexcept nogil:
    cdef double lanes[CHAINS]
    cdef double total = 0
    cdef Py_ssize_t whole = A.columns // CHAINS * CHAINS, j, lane
    memset(lanes, 0, sizeof(lanes))
    for j from 0 <= j < whole by CHAINS:
        for lane in range(CHAINS):
            lanes[lane] += at(A, i, j + lane) * x[j + lane]
    for j in range(whole, A.columns):
        total += at(A, i, j) * x[j]
    for lane in range(CHAINS):
        total += lanes[lane]
    return total


def add_product(A, const double[::1] x, double[::1] out, int n_threads):
    """out += A x, in float64 whatever A's type."""
    cdef Matrix M = view(A)
    cdef Py_ssize_t run = 256, start, i, j
    for start in prange(0, M.rows, run, nogil=True, num_threads=n_threads, schedule="static"):
        if M.column_step == 1 and M.columns >= CHAINS:
            for i in range(start, min(start + run, M.rows)):
                prefetch_share(M, i + 16, M.columns, 0)
                out[i] += row_times(M, i, &x[0])
        else:
            for j in range(M.columns):
                for i in range(start, min(start + run, M.rows)):
                    out[i] += at(M, i, j) * x[j]
