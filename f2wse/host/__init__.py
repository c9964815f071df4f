"""The host side: the output folder, the build, and the launcher that connects a program to a device."""
