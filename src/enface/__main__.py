from enface.cli import main

main()
