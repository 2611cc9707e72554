"""Sparse tables of links from item to item: counting them, fitting their weights, and following them."""

from cython.parallel cimport prange, threadid
from libc.math cimport sqrtf
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memset

include "keys.pxi"
include "links_counting.pxi"
include "links_regression.pxi"
include "links_following.pxi"
