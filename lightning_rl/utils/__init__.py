"""What every other package uses: errors, messages, settings, files and locks."""
