from sandtrace._cli.main import main

main(prog_name="sandtrace")
