"""The host scripts of a library region, which are copied into its folder."""
