from keepgate.cli import main

main(prog_name="keepgate")
