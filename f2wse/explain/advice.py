"""What to change, for each reason why a loop stays on the host."""

ADVICE: dict[str, str] = {}
