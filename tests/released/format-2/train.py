raise SystemExit("The code has moved on.")
