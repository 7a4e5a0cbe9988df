from thalweg_cli.main import main

main()
