from grok_app.cli.main import main

main()
