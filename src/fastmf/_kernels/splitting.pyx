"""Choosing entries to hold out."""

from libc.stdint cimport int32_t, int64_t, uint8_t


def draw(
    const int32_t[::1] users, const float[::1] lots, int64_t[::1] left, int64_t[::1] wanted, uint8_t[::1] held
):
    """Hold `wanted[u]` of user u's `left[u]` entries, using both up. `lots` are uniform on [0, 1).

    An entry is taken with probability wanted / left, which makes every subset equally likely.
    """
    cdef int64_t at
    cdef int32_t user
    cdef bint taken
    with nogil:
        for at in range(users.shape[0]):
            user = users[at]
            taken = <double>lots[at] * left[user] < wanted[user]
            held[at] = taken
            wanted[user] -= taken
            left[user] -= 1
