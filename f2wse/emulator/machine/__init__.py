"""The emulated wafer: cores, fabric and the event loop that orders them."""
