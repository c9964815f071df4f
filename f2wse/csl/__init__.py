"""The CSL language: tree, printer, parser, comptime evaluator and type checker."""
