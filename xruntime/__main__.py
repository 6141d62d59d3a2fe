from xruntime.cli import main

main()
