"""What a region of real(8) needs before a device of 32-bit arithmetic can run it. See docs/precision.md."""
