"""Run time for LFRic's algorithms: specialises each invoke to its fields, and keeps those on the device."""
