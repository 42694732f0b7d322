from dsh_pm.cli.main import main

main()
