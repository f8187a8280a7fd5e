from whosevoice.cli import main

main()
