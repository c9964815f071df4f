"""`f2wse check`: the original loops do the program's work, and the device follows them in lockstep."""
