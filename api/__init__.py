"""The Python interface: one function per job."""
