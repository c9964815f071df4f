"""Runs CSL without the Cerebras SDK: stand-ins for `cslc`, `cs_python` and the host runtime."""
