"""Choosing entries to hold out, and parting them from the rest."""

from libc.stdint cimport int32_t, int64_t, uint8_t

ctypedef fused Element:
    int32_t
    int64_t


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


def separate(const Element[::1] source, const uint8_t[::1] held, Element[::1] rest, Element[::1] chosen):
    """Each target needs one element to spare, since writing to both saves a branch."""
    cdef int64_t at, n_chosen = 0
    cdef Element element
    with nogil:
        for at in range(source.shape[0]):
            element = source[at]
            rest[at - n_chosen] = chosen[n_chosen] = element
            n_chosen += held[at]
