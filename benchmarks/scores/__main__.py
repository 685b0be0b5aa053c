from benchmarks.shared.rows import command

main = command("scores")
