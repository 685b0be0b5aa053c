"""The claims of the papers on options, SGEE, ALH and TSRL, each with its interval."""
