"""What a host script imports as `cerebras.sdk` when it runs under our `cs_python`."""
