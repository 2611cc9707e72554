from fastmf.cli import main

main(prog_name="fastmf")
