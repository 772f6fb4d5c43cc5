from plumbsplat.cli import main

main()
