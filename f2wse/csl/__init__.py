"""The CSL language: parser, comptime evaluator, and type and resource checker."""
