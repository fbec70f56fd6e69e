from viewfill.cli.main import main

main()
