"""The stencil IR: nodes, text form, verifier and NumPy evaluator."""
