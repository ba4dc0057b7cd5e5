from wardround.cli import main

main()
