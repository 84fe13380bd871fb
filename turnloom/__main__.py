from turnloom.cli import main

main()
