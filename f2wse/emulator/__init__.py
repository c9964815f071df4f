"""Executes CSL behind stand-ins for cslc and the SDK's Python runtime."""
