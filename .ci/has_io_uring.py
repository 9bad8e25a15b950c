"""Exits with 0 if the kernel has the io_uring that Weft needs. It uses none of Weft's code."""

import ctypes
import errno
import sys

IO_URING_SETUP = 425
SINGLE_ISSUER = 1 << 12
DEFER_TASKRUN = 1 << 13  # From Linux 6.1.

parameters = (ctypes.c_uint32 * 30)(0, 0, SINGLE_ISSUER | DEFER_TASKRUN)
ring: int = ctypes.CDLL(None, use_errno=True).syscall(IO_URING_SETUP, 1, parameters)
# A want of locked memory is the machine's to mend, and no reason to leave io_uring untested.
sys.exit(0 if ring >= 0 or ctypes.get_errno() == errno.ENOMEM else 1)
